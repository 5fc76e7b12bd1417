// What the parts of the rxe provider need of one another.
#pragma once

#include "providers/rxe/ring.h"
#include "providers/uverbs/kernel_queues.h"

namespace verbena::rxe {

class RxeAddressHandle final : public uverbs::KernelAddressHandle {
 public:
  RxeAddressHandle(uverbs::Handle created, ProtectionDomain& domain, std::uint32_t index)
      : InKernel(std::move(created), domain), index_(index) {}

  // What a datagram's entry calls it.
  [[nodiscard]] std::uint32_t index() const { return index_; }

 private:
  std::uint32_t index_;
};

Made<CompletionQueue> make_cq(uverbs::KernelContext& context, const ibv_cq_init_attr_ex& attr);
Made<QueuePair> make_qp(uverbs::KernelContext& context, ibv_qp_init_attr_ex& attr);
Made<SharedReceiveQueue> make_srq(uverbs::KernelContext& context, ibv_srq_init_attr_ex& attr);

Result<Ring> map_receive_ring(const uverbs::Node& node, const mminfo& place, std::uint32_t max_sge);
Result<void> stage_receive_in(Ring& ring, const ibv_recv_wr& request);

}  // namespace verbena::rxe
