#include "core/gid_table.h"

#include <netinet/in.h>

#include <algorithm>

#include "core/names.h"
#include "core/profile.h"
#include "wire/grh.h"

namespace verbena {
namespace {

std::optional<wire::Gid> address_in_slot(GidSlot slot, const Config& config,
                                         const wire::Gid& link_local,
                                         std::span<const wire::Gid> addresses) {
  if (slot.address == GidSlot::Address::kEmpty) return std::nullopt;
  if (slot.address == GidSlot::Address::kLinkLocal) return link_local;
  for (const wire::Gid& own : addresses) {
    if (wire::is_ipv4(own) == (slot.address == GidSlot::Address::kIpv4)) return own;
  }
  // Within one machine only IPv6 can be missing, and loopback serves as well as any other.
  if (config.net.empty()) return std::to_array(in6addr_loopback.s6_addr);
  return std::nullopt;
}

}  // namespace

GidTable::GidTable(const Config& config, const wire::Gid& link_local,
                   std::span<const wire::Gid> addresses, std::uint32_t interface, int own_size)
    : size_(own_size) {
  const Profile none;
  const Profile& profile = config.profile != nullptr ? *config.profile : none;
  size_ = static_cast<int>(profile[Figure::kGidTblLen].value_or(size_));
  if (config.link_layer == LinkLayer::kInfiniBand) {
    put(0, link_local, IBV_GID_TYPE_IB, 0);
    return;
  }
  std::vector<GidSlot> layout = profile.gids;
  if (layout.empty()) layout = {{GidSlot::Address::kLinkLocal}};
  std::size_t index = 0;
  for (const GidSlot slot : layout) {
    if (const auto address = address_in_slot(slot, config, link_local, addresses)) {
      put(index, *address, slot.roce_v1 ? IBV_GID_TYPE_ROCE_V1 : IBV_GID_TYPE_ROCE_V2, interface);
    }
    ++index;
  }
  for (const wire::Gid& own : addresses) {
    if (find(own) || index >= kMaxGidSlots) continue;
    put(index++, own, IBV_GID_TYPE_ROCE_V2, interface);
  }
}

void GidTable::put(std::size_t index, const wire::Gid& address, ibv_gid_type type,
                   std::uint32_t interface) {
  entries_.push_back({.gid = to_verbs(address),
                      .gid_index = static_cast<std::uint32_t>(index),
                      .port_num = 1,
                      .gid_type = type,
                      .ndev_ifindex = interface});
  size_ = std::max(size_, static_cast<int>(index + 1));
}

Result<ibv_gid_entry> GidTable::entry(std::uint32_t index) const {
  const auto found = std::ranges::find(entries_, index, &ibv_gid_entry::gid_index);
  if (found != entries_.end()) return *found;
  std::string in_use;
  for (const ibv_gid_entry& each : entries_) {
    in_use += text("{}{}", in_use.empty() ? "" : ", ", each.gid_index);
  }
  return fail(ENODATA, "GID {} is empty; those in use are {}", index, in_use);
}

std::optional<std::uint8_t> GidTable::find(const wire::Gid& address) const {
  for (const ibv_gid_entry& each : entries_) {
    if (each.gid_type == IBV_GID_TYPE_ROCE_V2 && to_wire(each.gid) == address) {
      return static_cast<std::uint8_t>(each.gid_index);
    }
  }
  return std::nullopt;
}

}  // namespace verbena
