// GIDs, and the 40 bytes that precede a datagram in its receive buffer.
#pragma once

#include <array>
#include <cstddef>
#include <optional>

#include "wire/packet.h"

namespace verbena::wire {

using Grh = std::array<std::uint8_t, 40>;

// Where the four bytes of an IPv4 address start.
inline constexpr std::size_t kIpv4InGid = 12;

bool is_ipv4(const Gid& gid);
bool is_multicast(const Gid& gid);
Gid ipv4_gid(const void* four_bytes);

// An InfiniBand GRH, an IPv6 header, or 20 zero bytes and an IPv4 header, as the route demands.
Grh encode_grh(const Routing& routing, std::size_t payload_size, bool with_immediate);

// Fills the addresses, traffic class, flow label and hop limit. Empty if it is none of the three.
std::optional<Routing> decode_grh(const Grh& grh);

}  // namespace verbena::wire
