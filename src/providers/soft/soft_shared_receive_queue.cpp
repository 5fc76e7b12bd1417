#include "providers/soft/soft_shared_receive_queue.h"

#include "core/queue_pair.h"
#include "providers/soft/network.h"
#include "providers/soft/xrc_domain.h"

namespace verbena::soft {

Made<SharedReceiveQueue> SoftContext::make_shared_receive_queue(ibv_srq_init_attr_ex& attr) {
  Result<Network*> network = node_->join_fabric();
  if (!network) return pass_on(network);
  attr.attr.max_sge = std::max(attr.attr.max_sge, 1U);
  auto queue = std::make_unique<SoftSharedReceiveQueue>(*this, **network, attr);
  VERBENA_TRY(queue->open(attr.attr));
  return queue;
}

SoftSharedReceiveQueue::SoftSharedReceiveQueue(SoftContext& owner, Network& network,
                                               const ibv_srq_init_attr_ex& attr)
    : SharedReceiveQueue(owner, attr),
      network_(network),
      xrc_domain_(is_xrc() ? xrc_domain_id(attr.xrcd) : 0),
      completion_queue_(soft_queue(attr.cq)) {}

Result<void> SoftSharedReceiveQueue::open(const ibv_srq_attr& capacities) {
  VERBENA_TRY(queue_.allocate(capacities.max_wr, capacities.max_sge, domain(), &object_of(pd),
                              Kind::kSharedReceiveQueue));
  NumberTable<SoftSharedReceiveQueue>& table = network_.shared_queues();
  auto reserved = table.reserve("SRQ", [](std::uint32_t) { return false; });
  if (!reserved) return pass_on(reserved);
  set_number(reserved->number());
  record_->number = number();
  record_->capacity = queue_.capacity();
  lock_ = &table.lock_of(number());
  reserved->publish(this);
  return {};
}

Result<void> SoftSharedReceiveQueue::retire() {
  if (!is_parents()) network_.shared_queues().release(number());
  context_of(*this).forget_events(*this);
  return {};
}

Result<void> SoftSharedReceiveQueue::stage_receive(const ibv_recv_wr& request) {
  if (queue_.is_full()) [[unlikely]]
    return refuse_full_receive_queue(queue_.capacity());
  queue_.stage(request.wr_id, scatter_list_of(request));
  return {};
}

void SoftSharedReceiveQueue::commit_receives() {
  const Locked locked(lock());
  queue_.commit();
  record_->waiting = queue_.waiting();
}

[[gnu::flatten]] bool SoftSharedReceiveQueue::post_simple_receive(const ibv_recv_wr& request) {
  const Locked posting(receive_lock());
  if (queue_.is_full()) [[unlikely]]
    return false;
  queue_.stage(request.wr_id, {request.sg_list, 1});
  commit_receives();
  return true;
}

void SoftSharedReceiveQueue::report_limit() {
  limit_ = 0;
  context_of(*this).raise(*this, {{.srq = this}, IBV_EVENT_SRQ_LIMIT_REACHED});
}

Result<ibv_srq_attr> SoftSharedReceiveQueue::query() {
  if (is_parents()) return refuse_inherited();
  const Locked locked(lock());
  return ibv_srq_attr{queue_.capacity(), queue_.max_sge(), limit_};
}

Result<void> SoftSharedReceiveQueue::apply(ibv_srq_attr& attr, int mask) {
  const Locked locked(lock());
  if ((mask & IBV_SRQ_MAX_WR) != 0) {
    if (attr.max_wr < queue_.waiting()) {
      return fail(EINVAL, "max_wr is {}, but {} receives are posted", attr.max_wr,
                  queue_.waiting());
    }
    VERBENA_TRY(queue_.allocate(attr.max_wr, max_sge(), domain(), &object_of(pd),
                                Kind::kSharedReceiveQueue));
    record_->capacity = queue_.capacity();
  }
  if ((mask & IBV_SRQ_LIMIT) != 0) limit_ = attr.srq_limit;
  return {};
}

}  // namespace verbena::soft
