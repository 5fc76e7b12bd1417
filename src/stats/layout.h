// The memory in which a process publishes its statistics: a Header, and then slots of one size.
// Only that process writes it. A reader trusts none of it, and may find a record half changed.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/bare.h"
#include "wire/packet.h"

namespace verbena::stats {

inline constexpr std::string_view kFileName = "verbena-stats";
inline constexpr std::uint64_t kMagic = 0x7374'6174'736e'6276;  // "vbnstats"
// Changes with anything in this file.
inline constexpr std::uint32_t kLayoutVersion = 1;

inline constexpr std::size_t kSlotSize = 256;  // Whole pairs of cache lines, so none is shared.
inline constexpr std::size_t kHeaderSize = 12 << 10;
inline constexpr std::uint32_t kMaxSlots = 1U << 21;  // Room for max_cq CQs, and QPs beside them.

// What a QP did. A request counts once, whatever its packets and retries.
enum class Verb : std::uint8_t { kSend, kWrite, kRead, kAtomic, kOther };
inline constexpr std::size_t kVerbCount = 5;

constexpr Verb verb_of_message(wire::Operation operation) {
  return static_cast<Verb>(static_cast<unsigned>(operation) -
                           static_cast<unsigned>(wire::Operation::kSend));
}
// Flushes, and requests that never leave the device, are kOther.
constexpr Verb verb_of(wire::Operation operation) {
  using enum wire::Operation;
  if (operation == kNone || operation > kAtomicWrite) return Verb::kOther;
  if (operation > kRead) return Verb::kAtomic;
  return verb_of_message(operation);
}
static_assert(verb_of(wire::Operation::kWrite) == Verb::kWrite &&
              verb_of(wire::Operation::kRead) == Verb::kRead);

struct Tally {
  void count(std::uint64_t size) {
    if constexpr (kIsBare) return;
    ++operations;
    bytes += size;
  }

  std::uint64_t operations;
  std::uint64_t bytes;
};

struct Traffic {
  struct Both {
    Tally issued;  // Its own requests that succeeded.
    Tally served;  // Peers' requests that it carried out.
  };
  void issue(Verb verb, std::uint64_t size) {
    if (verb != Verb::kOther) verbs[static_cast<std::size_t>(verb)].issued.count(size);
  }
  void serve(Verb verb, std::uint64_t size) {
    if (verb != Verb::kOther) verbs[static_cast<std::size_t>(verb)].served.count(size);
  }
  Traffic& operator+=(const Traffic& other);

  std::array<Both, kVerbCount - 1> verbs;
  std::uint64_t failed;    // Its own requests, but for those flushed.
  std::uint64_t refused;   // Peers' requests, with datagrams that found no receive.
  std::uint64_t retries;   // After a timeout or a gap.
  std::uint64_t rnr_naks;  // Received.
};

inline Traffic& Traffic::operator+=(const Traffic& other) {
  const auto add = [](Tally& sum, const Tally& more) {
    sum = {sum.operations + more.operations, sum.bytes + more.bytes};
  };
  for (std::size_t verb = 0; verb < verbs.size(); ++verb) {
    add(verbs[verb].issued, other.verbs[verb].issued);
    add(verbs[verb].served, other.verbs[verb].served);
  }
  failed += other.failed;
  refused += other.refused;
  retries += other.retries;
  rnr_naks += other.rnr_naks;
  return *this;
}

// Every record starts with one. Its other fields are written under its object's lock.
enum class RecordKind : std::uint32_t { kFree, kQueuePair, kCompletionQueue, kSharedReceiveQueue };

// What last held a QP's oldest request back.
enum class Obstacle : std::uint8_t { kNone, kNoReceive, kDropped, kTimeout };

// Positions in queues count requests modulo 2^32. Slots count from 1, and 0 stands for none.
struct QpRecord {
  static constexpr RecordKind kKind = RecordKind::kQueuePair;

  // It stands until that request completes, so nothing has to take it back.
  void meet(Obstacle what, wire::DropCause cause = {}, std::uint32_t detail = 0) {
    // A drop notice says why the timeout will come.
    if (what == Obstacle::kTimeout && obstacle == Obstacle::kDropped && obstacle_at == sends_done)
      return;
    obstacle = what;
    drop_cause = cause;
    drop_detail = detail;
    obstacle_at = sends_done;
  }

  // As the QP is reset. What it has counted stays.
  void reset() {
    sends_posted = sends_done = sends_reported = receives_waiting = dest_qp = 0;
    obstacle = Obstacle::kNone;
  }

  RecordKind kind;
  std::uint32_t number;
  Shown<std::uint32_t> sends_posted;
  Shown<std::uint32_t> sends_done;
  Shown<std::uint32_t> sends_reported;  // Those whose slots some completion frees.
  Shown<std::uint32_t> receives_waiting;
  std::uint32_t dest_qp;
  Traffic traffic;

  std::uint32_t send_capacity;
  std::uint32_t receive_capacity;
  std::uint32_t send_cq_slot;
  std::uint32_t receive_cq_slot;
  std::uint32_t srq_slot;
  std::uint32_t obstacle_at;
  std::uint32_t drop_detail;
  Obstacle obstacle;
  wire::DropCause drop_cause;
  std::uint8_t state;   // ibv_qp_state.
  std::uint8_t type;    // ibv_qp_type.
  std::uint8_t device;  // As in wire::Arrival.
  std::uint8_t peer_is_remote;
  std::uint16_t dest_lid;
  wire::Gid dest_gid;
};

struct CqRecord {
  static constexpr RecordKind kKind = RecordKind::kCompletionQueue;

  RecordKind kind;
  std::uint32_t number;
  Shown<std::uint64_t> polled;  // Completions that the program has taken.
  Shown<std::uint32_t> size;
  std::uint32_t capacity;
  std::uint8_t armed;
  std::uint8_t overrun;
  std::uint8_t has_channel;
};

struct SrqRecord {
  static constexpr RecordKind kKind = RecordKind::kSharedReceiveQueue;

  RecordKind kind;
  std::uint32_t number;
  Shown<std::uint32_t> waiting;
  std::uint32_t capacity;
};

// What happens to a process as a whole.
enum class Event : std::uint8_t { kStrictError, kStrictWarning, kFault };
inline constexpr std::size_t kEventCount = 3;

// A NetCounters, in a form that can be copied.
using NetCounts = std::array<std::uint64_t, 16>;

// A reason, as printed on stderr.
struct Reason {
  std::uint32_t qp_number;  // 0 if it is about something else.
  std::array<char, 316> text;
};

struct Header {
  // QPs that are gone. A process may be killed, or read, between adding one here and freeing its
  // slot, so there are two copies, and one word says which holds and which slot is in it already.
  struct Retired {
    Traffic traffic;
    std::uint64_t queue_pairs;
  };
  static constexpr std::uint64_t retirement_word(std::uint32_t version, std::uint32_t slot) {
    return (std::uint64_t{version} << 32) | slot;
  }
  [[nodiscard]] std::uint32_t retired_version() const {
    return static_cast<std::uint32_t>(retirement >> 32);
  }
  [[nodiscard]] std::uint32_t retiring_slot() const {
    return static_cast<std::uint32_t>(retirement);
  }

  std::uint64_t magic;
  std::uint32_t version;
  std::int32_t pid;
  std::uint32_t slot_count;  // The highest that was ever in use.
  std::uint8_t is_first;     // A process that closes the device and opens it again gets another.
  std::uint8_t is_partial;   // Some records are in memory that could not be shared.
  std::array<char, 42> fabric;
  std::uint64_t retirement;
  std::array<Retired, 2> retired;
  std::array<std::uint64_t, kEventCount> events;
  std::uint64_t reason_count;
  std::array<Reason, 32> reasons;  // The latest.
  alignas(128) NetCounts net;
};
static_assert(sizeof(Header) <= kHeaderSize);

}  // namespace verbena::stats
