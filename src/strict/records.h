// What --strict remembers of each object, and of each request until the program has seen its end.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "core/auditor.h"
#include "core/clock.h"
#include "core/guarded_copy.h"
#include "core/opcodes.h"
#include "core/spin_lock.h"
#include "strict/places.h"

namespace verbena::strict {

using ThreadId = const void*;
inline ThreadId this_thread() { return __builtin_thread_pointer(); }

struct Record {
  Record() = default;
  virtual ~Record() = default;
  Record(const Record&) = delete;
  Record& operator=(const Record&) = delete;

  Subject subject;
  const void* handle = nullptr;
  const ibv_context* context = nullptr;
  Place* created = nullptr;
  Place* destroyed = nullptr;  // Null while it lives.
  bool inherited = false;      // From before a fork, and so the parent's to destroy.
};

struct Range {
  std::uintptr_t start = 0;
  std::uintptr_t end = 0;

  [[nodiscard]] std::size_t size() const { return end - start; }
  [[nodiscard]] bool holds(std::uintptr_t address) const { return address - start < size(); }
  [[nodiscard]] bool overlaps(Range other) const { return start < other.end && other.start < end; }
};

struct RegionRecord : Record {
  Range memory;  // Empty for a null region.
  std::uint64_t iova = 0;
  bool pinned = false;        // An adapter would have pinned its pages.
  bool marked = false;        // All its mappings were given the mark of mapping_marks.h.
  bool was_unmapped = false;  // And was reported so, whatever has been mapped there since.
  // Mapped anew and then marked for another region, which would otherwise hide that.
  std::vector<Range> replaced;
  Range received_into;  // Spans all that receives and reads have named.
  std::uint64_t news_at_deregistration = 0;
};

// A scatter entry that lies within a live region.
struct Piece {
  Range memory;
  std::shared_ptr<RegionRecord> region;
  bool is_claimed = false;  // It is in Books::claims.
};

// Most requests have one, which then takes no allocation.
class Pieces {
 public:
  Piece& add(Range memory, const std::shared_ptr<RegionRecord>& region) {
    if (size() == 1) several_.push_back(std::move(only_));
    Piece& piece = several_.empty() ? only_ : several_.emplace_back();
    piece.memory = memory;
    piece.region = region;
    return piece;
  }
  [[nodiscard]] std::size_t size() const { return only_.region != nullptr ? 1 : several_.size(); }
  [[nodiscard]] const Piece* begin() const { return several_.empty() ? &only_ : several_.data(); }
  [[nodiscard]] const Piece* end() const { return begin() + size(); }
  Piece* begin() { return several_.empty() ? &only_ : several_.data(); }
  Piece* end() { return begin() + size(); }

 private:
  Piece only_;
  std::vector<Piece> several_;
};

struct Request {
  Request(const Opcode* operation, std::uint64_t id, Place& place)
      : opcode(operation), wr_id(id), posted(&place) {}

  const Opcode* opcode;  // Null for a receive.
  std::uint64_t wr_id;
  Place* posted;
  bool signaled = true;
  std::uint64_t address = 0;  // Of its first scatter entry.
  std::uint64_t length = 0;   // Of them all.
  Pieces pieces;
  std::uint64_t news_at_posting = 0;
  std::optional<std::uint64_t> fingerprint;

  [[nodiscard]] bool takes_data_in() const {
    return opcode == nullptr || opcode->data == DataUse::kScatter;
  }
};

struct CompletionQueueRecord;

struct ChannelRecord : Record {
  std::vector<CompletionQueueRecord*> queues;
};

// A QP's or an SRQ's.
struct ReceiverRecord : Record {
  std::deque<Request> receives;
  std::atomic<bool> has_receives{false};  // The same, to be read without the lock.
  std::uint32_t max_receive_sge = 0;
  // Where its receives complete. Null for an SRQ that feeds none yet, or several.
  std::shared_ptr<CompletionQueueRecord> receive_queue;
  bool has_fed = false;
  // A message found no receive, and that has yet to be reported.
  struct Starvation {
    Subject queue_pair;
    Nanoseconds since = 0;
  };
  std::optional<Starvation> starved;
  // Reported, but not yet posted. Until they are, the same message keeps trying in vain.
  std::uint32_t late_receives = 0;
};

struct CompletionQueueRecord : Record {
  SpinLock polling;  // Keeps the books in the order of the completions. Taken before their lock.
  ChannelRecord* channel = nullptr;
  std::uint64_t completions_due = 0;  // To the QPs' own queues.
  std::uint64_t unanswered_arms = 0;  // No event can come while it is 0.
  std::uint32_t held_at_arming = 0;   // And still not polled.
  Nanoseconds armed_at = 0;
  Place* armed = nullptr;
  ThreadId arming_thread = nullptr;
  ThreadId polling_thread = nullptr;
};

// As ibv_modify_qp has set them.
struct ConnectionRecord {
  Place* connected = nullptr;  // Null before RTR.
  std::uint32_t peer = 0;
  std::uint32_t expected_psn = 0;
  std::uint8_t max_reads_in = 0;
  SendingTerms own;
  bool has_announced = false;
  std::optional<SendingTerms> heard;
  bool has_compared_psn = false;
};

struct QueuePairRecord : ReceiverRecord {
  AuditedQueuePair* device = nullptr;  // Null on a kernel device.
  ibv_qp_type type{};
  std::shared_ptr<CompletionQueueRecord> send_queue;
  std::shared_ptr<ReceiverRecord> shared_queue;
  std::deque<Request> sends;
  std::size_t in_open_batch = 0;        // The last so many of those.
  std::uint32_t reads = 0;              // Those that count against max_rd_atomic.
  std::uint32_t reads_since_fence = 0;  // Earlier ones end before these begin.
  bool is_flushing = false;             // The device touches no more of their memory.
  std::uint32_t non_messages = 0;       // Those that are no send or write, and may change memory.
  ConnectionRecord connection;
  // What was last read for a fingerprint, for the device to send. Under the QP's send lock.
  GuardedCopy last_read;
  std::vector<std::byte> last_bytes;
};

}  // namespace verbena::strict
