// The memory that processes share. All that another process wrote is untrusted: a length is read
// once and then checked, and a cursor can at worst spoil that process's own traffic.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

#include "core/futex.h"
#include "core/spin_lock.h"
#include "wire/packet.h"

namespace verbena::link {

// Changes with anything in this file, in wire/packet.h or in what the board holds.
inline constexpr std::uint32_t kProtocolVersion = 4;

// A QP or SRQ number is its process's slot and an index. The first and last slots are never used,
// which keeps the numbers 0, 1 and 0xffffff out of use.
inline constexpr unsigned kIndexBits = 14;
inline constexpr std::uint32_t kIndexCount = 1U << kIndexBits;
inline constexpr std::uint32_t kSlotCount = 1U << (24 - kIndexBits);
constexpr std::uint32_t slot_of(std::uint32_t number) {
  return (number >> kIndexBits) % kSlotCount;
}
constexpr std::uint32_t index_of(std::uint32_t number) { return number % kIndexCount; }
constexpr std::uint32_t number_of(std::uint32_t slot, std::uint32_t index) {
  return (slot << kIndexBits) | index;
}

// Both copies of a chunk stay in cache, and overlap in time with those of its neighbours.
inline constexpr std::size_t kMaxPayload = 32 << 10;
// As large as a pair's memory allows: a line that has left the reader's own cache since the last
// lap is quicker to write again.
inline constexpr std::size_t kRingSize = 444 << 10;
inline constexpr std::uint32_t kAckLogSize = 4096;

// Processors fetch cache lines in pairs.
inline constexpr std::size_t kApart = 2 * kCacheLine;

// An ACK in one word: how many have been logged, then the QP's index and the PSN. The count is wide
// because a record may carry an old word, if its writer stalled, which must not pass for a new one.
struct AckWord {
  static constexpr unsigned kCountShift = 24 + kIndexBits;
  static constexpr std::uint32_t kCountMask = (1U << (64 - kCountShift)) - 1;

  std::uint64_t bits = 0;

  static AckWord of(std::uint32_t count, std::uint32_t qp_number, std::uint32_t psn) {
    return {(std::uint64_t{count} << kCountShift) | (std::uint64_t{index_of(qp_number)} << 24) |
            psn};
  }
  // How many ACKs after the first `count` this one is.
  [[nodiscard]] std::uint32_t past(std::uint32_t count) const {
    return (static_cast<std::uint32_t>(bits >> kCountShift) - count) & kCountMask;
  }
  [[nodiscard]] std::uint32_t qp_index() const {
    return index_of(static_cast<std::uint32_t>(bits >> 24));
  }
  [[nodiscard]] bool has_qp_of(AckWord other) const {
    return AckWord{bits ^ other.bits}.qp_index() == 0;
  }
  [[nodiscard]] std::uint32_t psn() const { return bits & wire::kPsnMask; }
};

// A record starts on a cache line, which also holds a payload of up to 16 bytes.
struct RecordHeader {
  std::uint32_t stamp;  // Stored last. It names the record's position, so no cursor need be shared.
  std::uint16_t payload_size;
  std::uint16_t source_index;
  AckWord latest_ack;   // Spares the reader the log, and orders the log with the ring.
  wire::Packet packet;  // With Arrival::device in the top byte of dest_qp.
};
static_assert(sizeof(RecordHeader) == 48);

constexpr std::uint32_t address_of(std::uint32_t qp_number, std::uint8_t device) {
  return qp_number | (std::uint32_t{device} << 24);
}

constexpr std::uint32_t stamp_at(std::uint64_t position) {
  return static_cast<std::uint32_t>(position / kCacheLine) + 1;
}
// After the header comes the routing, if any, and then the payload, aligned if it is large.
constexpr std::size_t payload_offset(bool routed, std::size_t size) {
  const std::size_t headers = sizeof(RecordHeader) + (routed ? sizeof(wire::Routing) : 0);
  return size <= 4 * kCacheLine ? headers : (headers + kCacheLine - 1) / kCacheLine * kCacheLine;
}
constexpr std::size_t record_size(bool routed, std::size_t size) {
  return (payload_offset(routed, size) + size + kCacheLine - 1) / kCacheLine * kCacheLine;
}
inline constexpr std::size_t kMaxRecordSize = record_size(true, kMaxPayload);

// One process's half of a link. Only that process writes it; the peer maps it read-only.
struct Segment {
  alignas(kApart) std::atomic<std::uint64_t> consumed;       // Bytes of the peer's ring.
  alignas(kApart) std::atomic<std::uint32_t> acks_consumed;  // Entries of the peer's log.
  alignas(kApart) std::atomic<std::uint32_t> watched;  // If 0, the peer must announce its records.
  alignas(kApart) std::atomic<std::uint32_t> wants_room;  // If 1, and its consuming too.
  // The capture file, if any, to which the owner has added all that it sends.
  alignas(kApart) std::atomic<std::uint64_t> capture;
  // ACKs go here rather than in the ring: they then need no room and no send lock, and while
  // records carry them back the peer never reads these lines, which stay in our cache.
  alignas(kApart) std::array<std::atomic<std::uint64_t>, kAckLogSize> acks;
  // A record that starts before the end runs on past it, and the lines at the start are skipped.
  alignas(kApart) std::array<std::byte, kRingSize + kMaxRecordSize> ring;
};
static_assert(2 * sizeof(Segment) <= 1 << 20, "a pair of processes may use 1 MiB");

// Who must be woken for new work.
enum class Sleeper : std::uint32_t { kNobody, kThread, kCaller };

// A few words for each QP index, which every peer may read and write. XRC keeps its targets here.
using BoardEntry = std::array<std::atomic<std::uint64_t>, 4>;

// One for each process, shared with all its peers.
struct Mailbox {
  // A Sleeper, and above it a count of sleeps, so that each peer rings once for each. Only the
  // owner stores it: a peer that stopped between clearing it and ringing would silence the rest.
  alignas(kApart) std::atomic<std::uint32_t> sleep;
  alignas(kApart) FutexWord caller_bell;
  // One more than the CPU on which the owner last polled in vain for long.
  alignas(kApart) std::atomic<std::uint32_t> idle_cpu;
  // The slots whose unwatched links have news, and which of these words may be non-zero.
  alignas(kApart) std::atomic<std::uint32_t> announced_words;
  std::array<std::atomic<std::uint64_t>, kSlotCount / 64> announced;
  alignas(kApart) std::array<BoardEntry, kIndexCount> board;
};
inline constexpr std::uint32_t kSleeperMask = 3;

}  // namespace verbena::link
