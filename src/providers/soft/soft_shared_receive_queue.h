// Shared receive queues of the software device. The lock is the one in the network's table.
#pragma once

#include "core/shared_receive_queue.h"
#include "providers/soft/soft_completion_queue.h"
#include "stats/board.h"
#include "transport/receive_queue.h"

namespace verbena::soft {

class SoftSharedReceiveQueue final : public SharedReceiveQueue {
 public:
  SoftSharedReceiveQueue(SoftContext& owner, Network& network, const ibv_srq_init_attr_ex& attr);
  Result<void> open(const ibv_srq_attr& capacities);

  [[nodiscard]] std::uint32_t max_sge() const { return queue_.max_sge(); }
  [[nodiscard]] transport::DomainId domain() const { return &object_of(pd).protection(); }
  // For XRC; otherwise 0 and null.
  [[nodiscard]] std::uint64_t xrc_domain() const { return xrc_domain_; }
  [[nodiscard]] SoftCompletionQueue* completion_queue() const { return completion_queue_; }
  [[nodiscard]] std::uint32_t record_slot() const {
    return record_.is_inherited() ? 0 : record_.index();
  }

  SpinLock& lock() { return *lock_; }
  // As in ReceiveQueue, under lock(). The slot is free at once.
  template <class Use>
  bool use_next(Use use) {
    if (!queue_.use_next(use)) return false;
    Release{&queue_.released(), 1}.apply();
    record_->waiting = queue_.waiting();
    if (queue_.waiting() < limit_) [[unlikely]]
      report_limit();
    return true;
  }

  Result<ibv_srq_attr> query() override;
  Result<void> retire() override;

 private:
  Result<void> stage_receive(const ibv_recv_wr& request) override;
  void commit_receives() override;
  bool post_simple_receive(const ibv_recv_wr& request) override;
  [[gnu::noinline]] void report_limit();
  Result<void> apply(ibv_srq_attr& attr, int mask) override;

  Network& network_;  // Not for a forked child to use.
  SpinLock* lock_ = nullptr;
  std::uint64_t xrc_domain_;
  SoftCompletionQueue* completion_queue_;
  transport::ReceiveQueue queue_;
  std::uint32_t limit_ = 0;
  stats::Slot<stats::SrqRecord> record_;
};

}  // namespace verbena::soft
