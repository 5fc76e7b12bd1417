// Turning the adapter's entries into completions, and flushing the queues of QPs that have stopped.
#include <sched.h>

#include <algorithm>
#include <initializer_list>

#include "core/request_batch.h"
#include "providers/cxgb4/completion_queue.h"
#include "providers/cxgb4/failures.h"

namespace verbena::cxgb4 {
namespace {

class MessageSet {
 public:
  constexpr MessageSet(std::initializer_list<Message> messages) {
    for (const Message message : messages) bits_ |= 1U << static_cast<unsigned>(message);
  }
  [[nodiscard]] constexpr bool has(Message message) const {
    return (bits_ >> static_cast<unsigned>(message) & 1) != 0;
  }

 private:
  unsigned bits_ = 0;
};

using enum Message;
constexpr MessageSet kInvalidating{kSendInvalidate, kSendSolicitedInvalidate};
constexpr MessageSet kEndingAReceive{kSend, kSendInvalidate, kSendSolicited,
                                     kSendSolicitedInvalidate, kWriteImmediate};
constexpr MessageSet kEndingASend{kSend,  kSendInvalidate, kSendSolicited, kSendSolicitedInvalidate,
                                  kWrite, kWriteImmediate, kReadRequest,   kReadResponse};

// The adapter's own status, or else ours for an opcode that has no business here.
std::uint8_t status_of(const CompletionEntry& entry, MessageSet expected) {
  if (entry.status() != 0 || expected.has(entry.message())) [[likely]]
    return entry.status();
  return kUnknownOpcode | static_cast<std::uint8_t>(entry.message());
}

// The kernel hears of the adapter's own errors, and first tells the peer what went wrong.
[[gnu::cold]] void stop_after_failure(Qp& qp, const CompletionEntry& entry) {
  if (entry.status() != 0) return qp.stop();
  qp.abort_connection();
}

void describe_request(const WorkQueue& queue, const Request& request, ibv_wc& completion) {
  completion = {.wr_id = request.wr_id,
                .opcode = static_cast<ibv_wc_opcode>(request.opcode),
                .byte_len = request.is_read() ? request.length : 0,
                .qp_num = queue.qp.qp_base.qp_num,
                .wc_flags = request.invalidates ? unsigned{IBV_WC_WITH_INV} : 0};
}

// Whether the entry is about the connection, or about a write or read of the peer's.
bool ends_no_request(const CompletionEntry& entry) {
  switch (entry.message()) {
    case kTerminate:
      return true;
    case kReadResponse:
      return entry.is_outgoing() || entry.key.get() == kSetupReadKey;
    case kWrite:
    case kReadRequest:
      return !entry.is_outgoing() && entry.status() != 0;
    default:
      return false;
  }
}

WorkQueue::Side side_of(const CompletionEntry& entry) {
  return entry.is_outgoing() || entry.message() == kReadResponse ? WorkQueue::Side::kSend
                                                                 : WorkQueue::Side::kReceive;
}

}  // namespace

inline WorkQueue* Cq::find(std::uint32_t qp_number, WorkQueue::Side side) const {
  const std::uint32_t key = key_of(qp_number, side);
  const auto found = std::ranges::lower_bound(members_, key, {}, &Member::key);
  return found != members_.end() && found->key == key ? found->queue : nullptr;
}

inline void Cq::pop() {
  ring_.pop();
  if (entries_before_flush_ != 0) [[unlikely]]
    --entries_before_flush_;
}

inline bool Cq::report_finished(WorkQueue& queue, ibv_wc& completion) {
  Request request{};
  const bool found = queue.log.take_finished(request);
  unblocked_ = found && queue.log.has_finished_requests() ? &queue : nullptr;
  if (!found) return false;
  describe_request(queue, request, completion);
  if (request.status != 0) [[unlikely]]
    mark_failed(completion, request.status);
  return true;
}

inline Cq::Outcome Cq::take_send(WorkQueue& queue, const CompletionEntry& entry,
                                 ibv_wc& completion) {
  // A read response does not name its request, but responses come in order.
  Request* request = entry.is_outgoing() ? queue.log.unfinished_at(entry.halves[1])
                                         : queue.log.oldest_unfinished_read();
  if (request == nullptr) [[unlikely]]
    return Outcome::kUnexpected;
  const std::uint8_t code = status_of(entry, kEndingASend);
  if (code != 0) [[unlikely]]
    stop_after_failure(queue.qp, entry);
  queue.log.finish(*request, code);
  return report_finished(queue, completion) ? Outcome::kReported : Outcome::kNothingToReport;
}

inline Cq::Outcome Cq::take_receive(WorkQueue& queue, const CompletionEntry& entry,
                                    ibv_wc& completion) {
  if (queue.log.is_empty()) [[unlikely]] {
    if (entry.status() == 0) return Outcome::kUnexpected;
    explain_incoming_failure(entry);
    return Outcome::kNothingToReport;
  }
  completion = {.wr_id = queue.log.take_oldest().wr_id,
                .opcode = IBV_WC_RECV,
                .byte_len = entry.length.get(),
                .qp_num = entry.qp_number()};

  std::uint8_t code = status_of(entry, kEndingAReceive);
  // The adapter checks only the low four bits of the number.
  if (entry.sequence_number.get() != queue.next_sequence_number++ && code == 0) [[unlikely]]
    code = kOutOfSequence;
  if (code != 0) [[unlikely]] {
    stop_after_failure(queue.qp, entry);
    mark_failed(completion, code);
  } else if (kInvalidating.has(entry.message())) {
    completion.wc_flags = IBV_WC_WITH_INV;
    completion.invalidated_rkey = entry.key.get();
  } else if (entry.message() == kWriteImmediate) {
    completion.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
    completion.wc_flags = IBV_WC_WITH_IMM;
    completion.imm_data = entry.immediate;
  }
  return Outcome::kReported;
}

inline Cq::Outcome Cq::take(const CompletionEntry& entry, ibv_wc& completion) {
  if (ends_no_request(entry)) [[unlikely]] {
    const bool has_qp = find(entry.qp_number(), WorkQueue::Side::kSend) != nullptr ||
                        find(entry.qp_number(), WorkQueue::Side::kReceive) != nullptr;
    if (entry.status() != 0 && has_qp) explain_incoming_failure(entry);
    return Outcome::kNothingToReport;
  }
  const WorkQueue::Side side = side_of(entry);
  WorkQueue* queue = find(entry.qp_number(), side);
  if (queue == nullptr || queue->has_begun_flush) [[unlikely]]
    return Outcome::kNothingToReport;
  return side == WorkQueue::Side::kSend ? take_send(*queue, entry, completion)
                                        : take_receive(*queue, entry, completion);
}

Failure Cq::reject_front() {
  const CompletionEntry entry = *ring_.front();
  pop();
  find(entry.qp_number(), side_of(entry))->qp.abort_connection();
  return fail(EPROTO,
              "the adapter completed a request that QP {:#x} has not posted (header {:#x}), so "
              "that QP is stopped",
              entry.qp_number(), entry.header.get());
}

void Cq::plan_flush() {
  // Cleared first: the kernel marks a QP before its CQs, so one that we miss will set it again.
  ring_.error_byte().store(std::byte{0});
  for (const Member& member : members_) member.queue->is_to_flush = member.queue->qp.has_stopped();
  is_flushing_ = true;
  entries_before_flush_ = ring_.count_waiting();
  flush_position_ = 0;
}

bool Cq::flush_next(ibv_wc& completion) {
  for (; flush_position_ < members_.size(); ++flush_position_) {
    WorkQueue& queue = *members_[flush_position_].queue;
    if (!queue.is_to_flush) continue;
    queue.has_begun_flush = true;
    // Only a post that began before the QP stopped can still add to the log.
    if (queue.posting_lock.is_held()) {
      must_flush_again_ = true;
      awaits_post_ |= queue.qp.batch() == nullptr || !queue.qp.batch()->is_open_here();
    }
    if (queue.log.is_empty()) continue;

    const Request request = queue.log.take_oldest();
    describe_request(queue, request, completion);
    mark_failed(completion, request.status != 0 ? request.status : kFlushed);
    return true;
  }
  is_flushing_ = false;
  if (std::exchange(must_flush_again_, false)) ring_.error_byte().store(std::byte{1});
  return false;
}

[[gnu::always_inline]] inline Result<int> Cq::poll_locked(std::span<ibv_wc> out) {
  if (ring_.has_overflowed()) [[unlikely]] {
    return fail(EOVERFLOW,
                "completions were lost because the CQ was full at cqe {}; poll more "
                "often, or create it larger",
                cqe);
  }
  if (ring_.error_byte().load(std::memory_order_relaxed) != std::byte{0}) [[unlikely]]
    plan_flush();

  int count = 0;
  while (static_cast<std::size_t>(count) < out.size()) {
    ibv_wc& completion = out[count];
    if (unblocked_ != nullptr) [[unlikely]] {
      count += static_cast<int>(report_finished(*unblocked_, completion));
      continue;
    }
    if (is_flushing_ && entries_before_flush_ == 0) [[unlikely]] {
      count += static_cast<int>(flush_next(completion));
      continue;
    }
    const CompletionEntry* entry = ring_.front();
    if (entry == nullptr) break;
    const Outcome outcome = take(*entry, completion);
    if (outcome == Outcome::kUnexpected) [[unlikely]] {
      if (count == 0) return reject_front();
      break;  // The good completions go first, and the next poll meets it again.
    }
    count += static_cast<int>(outcome == Outcome::kReported);
    pop();
  }
  return count;
}

// A program that is told of nothing may go to sleep, so a flush waits out a post in progress.
Result<int> Cq::poll(std::span<ibv_wc> out, Nanoseconds* /*last_time*/) {
  for (;; sched_yield()) {
    const Locked locked(lock_);
    Result<int> count = poll_locked(out);
    if (!awaits_post_) [[likely]]
      return count;
    awaits_post_ = false;
    if (!count || *count != 0) return count;
  }
}

}  // namespace verbena::cxgb4
