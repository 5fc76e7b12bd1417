// The kernel's part of each queue. A provider adds the rings, posting and polling.
#pragma once

#include "core/completion_queue.h"
#include "core/queue_pair.h"
#include "core/shared_receive_queue.h"
#include "providers/uverbs/kernel_objects.h"

namespace verbena::uverbs {

class KernelCompletionQueue : public InKernel<CompletionQueue> {
 public:
  KernelCompletionQueue(KernelContext& owner, const ibv_cq_init_attr_ex& attr, CreatedCq created);

  // Asks the kernel. An adapter's provider rings a doorbell instead.
  Result<void> arm(bool solicited_only) override;

 protected:
  // For change_capacity(). Returns the capacity that the kernel granted.
  Result<int> resize_in_kernel(int entries, Payload payload);
};

class KernelSharedReceiveQueue : public InKernel<SharedReceiveQueue> {
 public:
  KernelSharedReceiveQueue(KernelContext& owner, const ibv_srq_init_attr_ex& attr, Handle created)
      : InKernel(std::move(created), owner, attr) {}

  Result<ibv_srq_attr> query() override;

 protected:
  Result<void> apply(ibv_srq_attr& attr, int mask) override { return modify_in_kernel(attr, mask); }
  Result<void> modify_in_kernel(const ibv_srq_attr& attr, int mask, Payload payload = {});
};

class KernelQueuePair : public InKernel<QueuePair> {
 public:
  // `attr` holds the capacities that the program is told.
  KernelQueuePair(KernelContext& owner, const ibv_qp_init_attr_ex& attr, CreatedQp created);

 protected:
  // Sends MODIFY_QP, after checking InfiniBand's rules unless the device is iWARP. A provider
  // overrides it and calls it, to follow a reset, an error or a new PSN.
  Result<void> apply(const ibv_qp_attr& attr, int mask) override;
  Result<ibv_qp_attr> read_attributes(int mask) override;
  Result<void> join_group(const ibv_gid& group, std::uint16_t lid) override;
  Result<void> leave_group(const ibv_gid& group, std::uint16_t lid) override;

  // The command alone, without any check.
  Result<void> modify_in_kernel(const ibv_qp_attr& attr, int mask, Payload payload = {});

 private:
  Result<void> check_rules(const ibv_qp_attr& attr, int mask);
};

// For the vendor_err of a failed completion whose status is all that the device tells. It explains
// what such a status usually means, and makes that the calling thread's last error.
[[gnu::cold]] std::uint32_t explain_completion(const ibv_wc& completion);

}  // namespace verbena::uverbs
