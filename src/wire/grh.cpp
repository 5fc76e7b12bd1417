#include "wire/grh.h"

#include <algorithm>
#include <cstring>

namespace verbena::wire {
namespace {

constexpr std::size_t kIpv4At = 20;
constexpr std::uint8_t kUdpProtocol = 17;
constexpr std::uint8_t kTransportFollows = 0x1b;

void put_big_endian(Grh& grh, std::size_t at, std::size_t size, std::size_t value) {
  for (std::size_t i = 0; i < size; ++i) {
    grh[at + i] = static_cast<std::uint8_t>(value >> (8 * (size - 1 - i)));
  }
}

// Zero for a header whose checksum field is right.
std::uint16_t ipv4_checksum(const Grh& grh) {
  std::uint32_t sum = 0;
  for (std::size_t at = kIpv4At; at < grh.size(); at += 2) sum += (grh[at] << 8) | grh[at + 1];
  sum = (sum & 0xffff) + (sum >> 16);
  return static_cast<std::uint16_t>(~(sum + (sum >> 16)));
}

}  // namespace

bool is_ipv4(const Gid& gid) {
  constexpr std::array<std::uint8_t, kIpv4InGid> kPrefix = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255};
  return std::memcmp(gid.data(), kPrefix.data(), kPrefix.size()) == 0;  // Needs no call.
}

bool is_multicast(const Gid& gid) {
  return gid[0] == 0xff || (is_ipv4(gid) && (gid[kIpv4InGid] & 0xf0) == 0xe0);
}

Gid ipv4_gid(const void* four_bytes) {
  Gid gid = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255};
  std::memcpy(&gid[kIpv4InGid], four_bytes, 4);
  return gid;
}

Grh encode_grh(const Routing& routing, std::size_t payload_size, bool with_immediate) {
  // The base and datagram headers, the padded payload and the ICRC; and for RoCE the UDP header.
  const std::size_t length = 12 + 8 + (with_immediate ? 4 : 0) + ((payload_size + 3) & ~3UL) + 4 +
                             (routing.roce != 0 ? 8 : 0);
  Grh grh{};
  if (routing.roce != 0 && is_ipv4(routing.destination)) {
    grh[kIpv4At] = 0x45;
    grh[kIpv4At + 1] = routing.traffic_class;
    put_big_endian(grh, kIpv4At + 2, 2, length + 20);
    grh[kIpv4At + 6] = 0x40;  // Don't fragment.
    grh[kIpv4At + 8] = routing.hop_limit;
    grh[kIpv4At + 9] = kUdpProtocol;
    std::memcpy(&grh[kIpv4At + 12], &routing.source[kIpv4InGid], 4);
    std::memcpy(&grh[kIpv4At + 16], &routing.destination[kIpv4InGid], 4);
    put_big_endian(grh, kIpv4At + 10, 2, ipv4_checksum(grh));
    return grh;
  }
  put_big_endian(grh, 0, 4,
                 (6U << 28) | (routing.traffic_class << 20) | (routing.flow_label & 0xfffff));
  put_big_endian(grh, 4, 2, length);
  grh[6] = routing.roce != 0 ? kUdpProtocol : kTransportFollows;
  grh[7] = routing.hop_limit;
  std::memcpy(&grh[8], routing.source.data(), routing.source.size());
  std::memcpy(&grh[24], routing.destination.data(), routing.destination.size());
  return grh;
}

std::optional<Routing> decode_grh(const Grh& grh) {
  Routing routing{.global = 1};
  // Adapters leave the bytes before an IPv4 header undefined, so only its checksum can tell.
  const bool says_ipv6 = grh[0] >> 4 == 6;
  if (grh[kIpv4At] == 0x45 && (!says_ipv6 || ipv4_checksum(grh) == 0)) {
    routing.source = ipv4_gid(&grh[kIpv4At + 12]);
    routing.destination = ipv4_gid(&grh[kIpv4At + 16]);
    routing.traffic_class = grh[kIpv4At + 1];
    routing.hop_limit = grh[kIpv4At + 8];
    routing.roce = 1;
    return routing;
  }
  if (!says_ipv6) return std::nullopt;
  std::memcpy(routing.source.data(), &grh[8], routing.source.size());
  std::memcpy(routing.destination.data(), &grh[24], routing.destination.size());
  routing.traffic_class = static_cast<std::uint8_t>((grh[0] << 4) | (grh[1] >> 4));
  routing.flow_label = ((grh[1] & 0xf) << 16) | (grh[2] << 8) | grh[3];
  routing.hop_limit = grh[7];
  routing.roce = grh[6] == kUdpProtocol ? 1 : 0;
  return routing;
}

}  // namespace verbena::wire
