// Creating and arming a CQ, and keeping its list of queues.
#include "providers/cxgb4/completion_queue.h"

#include <rdma/cxgb4-abi.h>

#include <algorithm>

namespace verbena::cxgb4 {

Made<CompletionQueue> Cq::make(uverbs::KernelContext& context, const ibv_cq_init_attr_ex& attr) {
  const c4iw_create_cq request{.flags = C4IW_64B_CQE};
  c4iw_create_cq_resp response{};
  Result<uverbs::CreatedCq> created =
      context.create_cq(attr, uverbs::exchanging(request, response));
  if (!created) return pass_on(created);
  if ((response.flags & C4IW_64B_CQE) == 0) {
    return context.lacks("64-byte completions with this kernel's driver");
  }
  Result<CompletionRing> ring =
      CompletionRing::map(context.node(), {response.key, response.memsize, response.gts_key,
                                           response.size, response.cqid & response.qid_mask});
  if (!ring) return pass_on(ring);
  return std::make_unique<Cq>(context, attr, std::move(*created), std::move(*ring));
}

Result<void> Cq::arm(bool solicited_only) {
  const Locked locked(lock_);
  ring_.arm(solicited_only);
  return {};
}

void Cq::after_fork() {
  KernelCompletionQueue::after_fork();
  lock_.reset();
}

void Cq::attach(WorkQueue& queue) {
  const Locked locked(lock_);
  const std::uint32_t key = key_of(queue);
  members_.insert(std::ranges::lower_bound(members_, key, {}, &Member::key), {key, &queue});
  flush_position_ = 0;
  // Those are of an earlier QP with this number. Not as that one left: the adapter went on writing
  // until the kernel had destroyed it.
  ring_.cancel_waiting(queue.qp.qp_base.qp_num);
}

void Cq::detach(const WorkQueue& queue) {
  const Locked locked(lock_);
  if (std::erase_if(members_, [&](const Member& member) { return member.queue == &queue; }) == 0) {
    return;
  }
  flush_position_ = 0;
  if (unblocked_ == &queue) unblocked_ = nullptr;
}

}  // namespace verbena::cxgb4
