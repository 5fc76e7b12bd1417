// Queues: a send queue that can never empty, a CQ that is too small, a receive queue that is empty.
#include <algorithm>

#include "fault/in_use.h"
#include "strict/checks.h"

namespace verbena::strict {
namespace {

std::uint64_t capacity_of(const CompletionQueueRecord& queue) {
  return static_cast<const ibv_cq*>(queue.handle)->cqe;
}

}  // namespace

void check_full_send_queue(Books& books, const QueuePairRecord& queue_pair, std::uint64_t wr_id,
                           std::uint32_t capacity) {
  const std::size_t committed = queue_pair.sends.size() - queue_pair.in_open_batch;
  if (committed == 0 || committed < capacity || queue_pair.is_flushing ||
      std::ranges::any_of(queue_pair.sends, &Request::signaled)) {
    return;
  }
  if (Finding* finding = books.add_finding(Check::kNothingSignaled, Severity::kError,
                                           queue_pair.subject, queue_pair.sends.back())) {
    finding->message = text(
        "This request filled the send queue, and none of the {} in it is signaled, so no slot will "
        "ever be free for wr_id {:#x}. Set IBV_SEND_SIGNALED at least once in every max_send_wr.",
        committed, wr_id);
  }
}

// Not from the queues' capacities: most programs make those larger than they ever use.
void check_room(Books& books, const CompletionQueueRecord& queue, std::uint64_t due,
                Subject subject, const Request& request) {
  // An SRQ may outlive the CQ that it last fed.
  if (queue.destroyed != nullptr || due <= capacity_of(queue)) return;
  if (Finding* finding =
          books.add_finding(Check::kCqTooSmall, Severity::kWarning, subject, request)) {
    finding->related = {"the CQ created", queue.created};
    finding->message = text(
        "With this request {} completions are due to {}, which holds {}. It overruns if they come "
        "faster than they are polled, as they do when a QP fails.",
        due, describe(queue.subject), capacity_of(queue));
  }
}

void report_overrun(Books& books, const CompletionQueueRecord& queue) {
  if (Finding* finding = books.add_finding(Check::kCqTooSmall, Severity::kError, queue.subject,
                                           Call{"created", queue.created})) {
    finding->message = text(
        "It has overrun its {} entries. An adapter may round cqe up and hide that; make it cover "
        "the queues that feed it.",
        capacity_of(queue));
  }
}

// The report waits for the receive that comes too late, which is the call to show.
void note_starvation(Books& books, QueuePairRecord& queue_pair) {
  ReceiverRecord& receiver = queue_pair.shared_queue ? *queue_pair.shared_queue : queue_pair;
  if (receiver.late_receives != 0) return;
  const Nanoseconds now = read_clock();
  if (!receiver.starved) receiver.starved = {queue_pair.subject, now};
  if (now - receiver.starved->since > kSecond) report_starvation(books, receiver, nullptr);
}

void report_starvation(Books& books, ReceiverRecord& receiver, const Request* late) {
  if (!receiver.starved) [[likely]]
    return;
  const Subject subject = receiver.starved->queue_pair;
  receiver.starved.reset();
  Finding* finding =
      late != nullptr
          ? books.add_finding(Check::kReceiveNotPosted, Severity::kWarning, subject, *late)
          : books.add_finding(Check::kReceiveNotPosted, Severity::kWarning, subject,
                              Call{"created", receiver.created});
  if (finding == nullptr) return;
  finding->message = text(
      "A message arrived {}. An adapter drops it on UC and UD, and on RC stalls the sender, or "
      "fails it once rnr_retry runs out.",
      late != nullptr ? "before this receive was posted, and found none"
                      : "and found no receive, and none has been posted since");
}

void report_unreceived(Books& books, const QueuePairRecord& queue_pair, const Request& send) {
  // A fault rule can feign this.
  if (Finding* finding = books.add_finding(Check::kReceiveNotPosted, error_if(!fault::in_use()),
                                           queue_pair.subject, send)) {
    finding->message = text(
        "This {} failed because the peer had posted no receive for it before rnr_retry ran out.",
        send.opcode->name);
  }
}

}  // namespace verbena::strict
