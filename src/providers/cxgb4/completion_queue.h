// A CQ. The adapter neither keeps sends in order nor flushes, so polling does both.
#pragma once

#include <vector>

#include "providers/cxgb4/queue_pair.h"

namespace verbena::cxgb4 {

class Cq final : public uverbs::KernelCompletionQueue {
 public:
  static Made<CompletionQueue> make(uverbs::KernelContext& context,
                                    const ibv_cq_init_attr_ex& attr);
  Cq(uverbs::KernelContext& owner, const ibv_cq_init_attr_ex& attr, uverbs::CreatedCq created,
     CompletionRing ring)
      : KernelCompletionQueue(owner, attr, std::move(created)), ring_(std::move(ring)) {}

  Result<int> poll(std::span<ibv_wc> out, Nanoseconds* last_time) override;
  Result<void> arm(bool solicited_only) override;
  void after_fork() override;

  // Before anything is posted to its QP.
  void attach(WorkQueue& queue);
  // Nothing more is reported for the queue. It need not be attached.
  void detach(const WorkQueue& queue);

 private:
  struct Member {
    std::uint32_t key;
    WorkQueue* queue;
  };
  enum class Outcome : std::uint8_t { kReported, kNothingToReport, kUnexpected };

  static std::uint32_t key_of(std::uint32_t qp_number, WorkQueue::Side side) {
    return qp_number << 1 | static_cast<std::uint32_t>(side);
  }
  static std::uint32_t key_of(const WorkQueue& queue) {
    return key_of(queue.qp.qp_base.qp_num, queue.side);
  }

  // In polling.cpp.
  [[nodiscard]] WorkQueue* find(std::uint32_t qp_number, WorkQueue::Side side) const;
  Result<int> poll_locked(std::span<ibv_wc> out);
  void pop();
  Outcome take(const CompletionEntry& entry, ibv_wc& completion);
  Outcome take_send(WorkQueue& queue, const CompletionEntry& entry, ibv_wc& completion);
  static Outcome take_receive(WorkQueue& queue, const CompletionEntry& entry, ibv_wc& completion);
  bool report_finished(WorkQueue& queue, ibv_wc& completion);
  [[gnu::cold]] Failure reject_front();
  [[gnu::cold]] void plan_flush();
  [[gnu::cold]] bool flush_next(ibv_wc& completion);

  SpinLock lock_;  // Taken after a QP's locks.
  CompletionRing ring_;
  std::vector<Member> members_;  // Sorted by key.
  // The queue whose late read may have let several completions through. They precede the ring's.
  WorkQueue* unblocked_ = nullptr;

  // A flush first lets out the entries that were in the ring when it was asked for, and then walks
  // through the members. Nothing is copied, so it needs no room and cannot overflow.
  bool is_flushing_ = false;
  std::uint32_t entries_before_flush_ = 0;
  std::size_t flush_position_ = 0;
  bool must_flush_again_ = false;
  bool awaits_post_ = false;  // Another thread's, whose flush no event will announce.
};

}  // namespace verbena::cxgb4
