#include "providers/soft/soft_device.h"

#include <endian.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include <algorithm>
#include <cstring>

#include "core/names.h"
#include "providers/soft/soft_context.h"
#include "wire/grh.h"

namespace verbena::soft {
namespace {

// The EUI-64 of the locally administered Ethernet address 02:56:42:00:00:<index + 1>.
__be64 guid_of(unsigned index) { return htobe64(0x0056'42ff'fe00'0001 + index); }

wire::Gid link_local_gid(unsigned index) {
  return to_wire({.global = {htobe64(std::uint64_t{0xfe80} << 48), guid_of(index)}});
}

// As in wire::Arrival.
std::uint8_t tag_of(const wire::Gid& gid) {
  const unsigned index = gid.back() - 1U;
  return index < kMaxDeviceCount && gid == link_local_gid(index) ? gid.back() : 0;
}

bool is_loopback(const wire::Gid& gid) {
  return wire::is_ipv4(gid) ? gid[12] == IN_LOOPBACKNET
                            : gid == std::to_array(in6addr_loopback.s6_addr);
}

}  // namespace

SoftDevice::SoftDevice(Config config, unsigned index)
    : Device({.name = text("verbena{}", index),
              .node_name = text("verbena-uverbs{}", index),
              .sysfs_root = "/sys",
              .node_type = IBV_NODE_CA,
              .guid = guid_of(index),
              .kernel_index = -1}),
      config_(std::move(config)),
      index_(index),
      interfaces_(read_interfaces()) {
  const auto first = std::ranges::find_if(interfaces_, [](const Interface& interface) {
    return wire::is_ipv4(interface.address) && !is_loopback(interface.address);
  });
  const in_addr_t loopback = htonl(INADDR_LOOPBACK);
  primary_ = first != interfaces_.end()
                 ? *first
                 : Interface{wire::ipv4_gid(&loopback), if_nametoindex("lo")};
}

Result<std::unique_ptr<Context>> SoftDevice::open() { return SoftContext::make(*this); }

// A sandbox that forbids asking leaves loopback, which is enough.
auto SoftDevice::read_interfaces() -> std::vector<Interface> {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, freeifaddrs);
  std::vector<Interface> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & IFF_UP) == 0) continue;
    if (entry->ifa_addr->sa_family == AF_INET) {
      const in_addr& address = reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr;
      found.push_back({wire::ipv4_gid(&address), if_nametoindex(entry->ifa_name)});
    } else if (entry->ifa_addr->sa_family == AF_INET6) {
      const in6_addr& address = reinterpret_cast<const sockaddr_in6*>(entry->ifa_addr)->sin6_addr;
      found.push_back({std::to_array(address.s6_addr), if_nametoindex(entry->ifa_name)});
    }
  }
  return found;
}

Result<ibv_gid_entry> SoftDevice::gid(std::uint32_t index) const {
  if (index > (is_roce() ? 1 : 0)) {
    return fail(ENODATA, "GID {} is empty; {}", index,
                is_roce() ? "0 is link-local and 1 is IPv4" : "on InfiniBand only 0 is in use");
  }
  return ibv_gid_entry{.gid = to_verbs(index == 0 ? link_local_gid(index_) : primary_.address),
                       .gid_index = index,
                       .port_num = 1,
                       .gid_type = is_roce() ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB,
                       .ndev_ifindex = is_roce() ? primary_.index : 0};
}

bool SoftDevice::is_local(const wire::Gid& gid) const {
  if (tag_of(gid) != 0) return true;
  const auto has_it = [&](const std::vector<Interface>& interfaces) {
    return std::ranges::find(interfaces, gid, &Interface::address) != interfaces.end();
  };
  return is_loopback(gid) || has_it(interfaces_) || has_it(read_interfaces());
}

Result<Path> SoftDevice::resolve(const ibv_ah_attr& attr) const {
  Path path{.routing = {.source_lid = lid(),
                        .service_level = attr.sl,
                        .roce = static_cast<std::uint8_t>(is_roce())}};
  wire::Routing& routing = path.routing;
  if (attr.is_global != 0) {
    Result<ibv_gid_entry> source = gid(attr.grh.sgid_index);
    if (!source) return pass_on(source);
    routing.global = 1;
    routing.source = to_wire(source->gid);
    routing.destination = to_wire(attr.grh.dgid);
    routing.flow_label = attr.grh.flow_label;
    routing.hop_limit = attr.grh.hop_limit;
    routing.traffic_class = attr.grh.traffic_class;
    routing.device = tag_of(routing.destination);
    path.multicast = wire::is_multicast(routing.destination);
  }
  if (!is_roce()) {
    const bool to_device =
        attr.dlid - 1U < kMaxDeviceCount && (routing.global == 0 || routing.device == attr.dlid);
    path.reachable = path.multicast ? attr.dlid >= 0xc000 : to_device;
    routing.device = path.multicast ? 0 : static_cast<std::uint8_t>(attr.dlid);
  } else if (!path.multicast && !is_local(routing.destination)) {
    return fail(ENETUNREACH,
                "{} is not an address of this machine, and the device reaches no other",
                gid_text(routing.destination));
  }
  return path;
}

void add_devices(const Config& config, std::vector<std::unique_ptr<Device>>& devices) {
  for (unsigned index = 0; index < config.count; ++index) {
    devices.push_back(std::make_unique<SoftDevice>(config, index));
  }
}

}  // namespace verbena::soft
