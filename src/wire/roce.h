// RoCE v2: a packet as the payload of a UDP datagram (IBA chapter 9 and annex A17). There it covers
// one PSN, so its payload is at most one MTU. icrc.h has the checksum at its end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "wire/packet.h"

namespace verbena::wire {

inline constexpr std::uint16_t kRocePort = 4791;
inline constexpr std::size_t kMaxMtu = 4096;
inline constexpr std::size_t kBaseHeaderSize = 12;
inline constexpr std::size_t kIcrcSize = 4;
// The most that a packet adds to its payload: the headers of an XRC write with immediate data.
inline constexpr std::size_t kMaxOverhead = kBaseHeaderSize + 4 + 16 + 4 + kIcrcSize;
inline constexpr std::size_t kMaxPacketSize = kMaxMtu + kMaxOverhead;
inline constexpr std::size_t kDestQpOffset = 5;

// Management datagrams.
inline constexpr std::uint32_t kManagementQp = 1;
inline constexpr std::uint32_t kManagementQkey = 0x8001'0000;

struct Headers {
  Packet packet;                 // Less mtu_shift and kNoRnrRetry, which the wire does not carry.
  std::uint32_t source_qp = 0;   // UD only.
  std::uint32_t srq_number = 0;  // XRC requests only.
  bool migrated = true;          // As a QP with one path is.
};

// Where a packet's payload goes, or 0 if no opcode stands for the packet. The operands and result
// of an atomic count as payload, as they do for the transport.
std::size_t payload_position(const Packet& packet);
// With the headers, the padding and the ICRC.
constexpr std::size_t encoded_size(std::size_t position, std::size_t payload_size) {
  return position + (payload_size + 3) / 4 * 4 + kIcrcSize;
}
// Completes, but for its ICRC, a packet whose payload is in place at `out` + payload_position().
std::span<std::byte> encode(const Headers& headers, std::size_t payload_size, std::byte* out);

enum class Defect : std::uint8_t { kNone, kLength, kOpcode, kVersion, kPartition };

// It may point into itself, and so cannot be copied.
struct Decoded {
  Decoded() = default;
  ~Decoded() = default;
  Decoded(const Decoded&) = delete;
  Decoded& operator=(const Decoded&) = delete;

  Headers headers;
  std::span<const std::byte> payload;
  AtomicOperands words{};  // An atomic's payload, in the host's byte order.
};
// Takes any bytes at all. It does not check the ICRC.
[[nodiscard]] Defect decode(std::span<const std::byte> bytes, Decoded& decoded);

}  // namespace verbena::wire
