// The verbs objects that an id makes for the program.
#include <cstring>

#include "cm/id.h"
#include "cm/slot_fillers.h"
#include "core/arguments.h"

namespace verbena::cm {
namespace {

template <class Handle>
Result<void> destroy_and_forget(Handle*& handle) {
  if (handle == nullptr) return {};
  VERBENA_TRY(check_not_destroyed(handle));
  Object& object = object_of(handle);
  VERBENA_TRY(object.owner().destroy(object));
  handle = nullptr;
  return {};
}

}  // namespace

Result<void> Id::create_completion_queues(std::uint32_t sends, std::uint32_t receives) {
  Context& owner = device_->context;
  const auto create = [&](std::uint32_t size, ibv_comp_channel*& its_channel,
                          ibv_cq*& queue) -> Result<void> {
    if (size == 0) return {};
    Result<CompletionChannel*> made = owner.adopt(owner.make_completion_channel());
    if (!made) return pass_on(made);
    its_channel = *made;
    // The inline helpers of rdma_verbs.h expect the id as the context.
    return create_completion_queue(owner, {size, static_cast<rdma_cm_id*>(this), *made})
        .map([&](CompletionQueue* created) {
          queue = ibv_cq_ex_to_cq(slot_fillers.load()->completion_queue(*created));
        });
  };
  VERBENA_TRY(create(receives, recv_cq_channel, recv_cq));
  return create(sends, send_cq_channel, send_cq);
}

// One that the id's QP or SRQ still uses refuses, and goes with that.
void Id::destroy_completion_queues() {
  if (send_cq == recv_cq) send_cq = nullptr;
  if (send_cq_channel == recv_cq_channel) send_cq_channel = nullptr;
  static_cast<void>(destroy_and_forget(recv_cq));
  static_cast<void>(destroy_and_forget(send_cq));
  static_cast<void>(destroy_and_forget(recv_cq_channel));
  static_cast<void>(destroy_and_forget(send_cq_channel));
}

// Checks the domains and CQs that `attr` names, and gives it the id's domains where it has none.
Result<void> Id::settle_qp_handles(ibv_qp_init_attr_ex& attr) {
  if (qp != nullptr) return fail(EINVAL, "the id has a QP already");
  if (Result<void> attached = check_device(); !attached) {
    return fail(EINVAL, "{}", attached.error().reason);
  }
  if ((attr.comp_mask & IBV_QP_INIT_ATTR_PD) == 0 || attr.pd == nullptr) attr.pd = pd;
  attr.comp_mask |= IBV_QP_INIT_ATTR_PD;
  if (attr.pd->context != verbs) {
    return fail(EINVAL, "pd belongs to another context; allocate it on id->verbs");
  }
  if ((recv_cq != nullptr && attr.recv_cq != nullptr && attr.recv_cq != recv_cq) ||
      (send_cq != nullptr && attr.send_cq != nullptr && attr.send_cq != send_cq)) {
    return fail(EINVAL, "the id has CQs of its own, and the QP must use those");
  }
  if (qp_type == IBV_QPT_XRC_RECV &&
      ((attr.comp_mask & IBV_QP_INIT_ATTR_XRCD) == 0 || attr.xrcd == nullptr)) {
    Result<XrcDomain*> shared = services_.xrc_domain(*device_);
    if (!shared) return pass_on(shared);
    attr.xrcd = *shared;
    attr.comp_mask |= IBV_QP_INIT_ATTR_XRCD;
  }
  return {};
}

Result<void> Id::create_qp(ibv_qp_init_attr_ex& attr) {
  VERBENA_TRY(settle_qp_handles(attr));
  ibv_qp* made = nullptr;
  ibv_qp_init_attr_ex settled = attr;
  Result<void> ready = [&]() -> Result<void> {
    VERBENA_TRY(create_completion_queues(
        attr.send_cq == nullptr && send_cq == nullptr ? attr.cap.max_send_wr : 0,
        attr.recv_cq == nullptr && recv_cq == nullptr ? attr.cap.max_recv_wr : 0));
    if (settled.send_cq == nullptr) settled.send_cq = send_cq;
    if (settled.recv_cq == nullptr) settled.recv_cq = recv_cq;
    if (settled.srq == nullptr) settled.srq = srq;
    Result<QueuePair*> created = create_queue_pair(device_->context, settled);
    if (!created) return pass_on(created);
    made = slot_fillers.load()->queue_pair(**created);
    VERBENA_TRY(move_qp(made, IBV_QPS_INIT));
    if (!is_datagram()) return {};
    return move_qp(made, IBV_QPS_RTR).and_then([&] { return move_qp(made, IBV_QPS_RTS); });
  }();
  if (!ready) {
    static_cast<void>(destroy_and_forget(made));
    destroy_completion_queues();
    return ready;
  }
  // Only what every release of the structure has.
  std::memcpy(&attr, &settled, offsetof(ibv_qp_init_attr_ex, comp_mask));
  if (made->pd != nullptr) pd = made->pd;
  qp = made;
  return {};
}

Result<void> Id::create_qp(ibv_pd* domain, ibv_qp_init_attr& attr) {
  // The extended structure begins with the fields of the plain one.
  constexpr std::size_t kCommon = offsetof(ibv_qp_init_attr_ex, comp_mask);
  ibv_qp_init_attr_ex extended{.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = domain};
  std::memcpy(&extended, &attr, kCommon);
  VERBENA_TRY(create_qp(extended));
  std::memcpy(&attr, &extended, kCommon);
  return {};
}

Result<void> Id::destroy_qp() {
  if (qp != nullptr && !services_.is_parents()) {
    const std::scoped_lock locked(memberships_mutex_);
    for (auto& [number, membership] : memberships_) detach_qp(membership);
  }
  VERBENA_TRY(destroy_and_forget(qp));
  destroy_completion_queues();
  return {};
}

Result<void> Id::create_srq(ibv_srq_init_attr_ex& attr) {
  if (srq != nullptr) return fail(EINVAL, "the id has an SRQ already");
  if (Result<void> attached = check_device(); !attached) {
    return fail(EINVAL, "{}", attached.error().reason);
  }
  const auto lacks = [&](std::uint32_t field, const void* value) {
    return (std::exchange(attr.comp_mask, attr.comp_mask | field) & field) == 0 || value == nullptr;
  };
  if ((attr.comp_mask & IBV_SRQ_INIT_ATTR_TYPE) == 0) {
    return fail(EINVAL, "comp_mask needs IBV_SRQ_INIT_ATTR_TYPE");
  }
  if (lacks(IBV_SRQ_INIT_ATTR_PD, attr.pd)) attr.pd = pd;
  Result<SharedReceiveQueue*> made = [&]() -> Result<SharedReceiveQueue*> {
    const bool xrc = raw_value(attr.srq_type) == IBV_SRQT_XRC;
    if (xrc && lacks(IBV_SRQ_INIT_ATTR_XRCD, attr.xrcd)) {
      Result<XrcDomain*> shared = services_.xrc_domain(*device_);
      if (!shared) return pass_on(shared);
      attr.xrcd = *shared;
    }
    if (xrc && lacks(IBV_SRQ_INIT_ATTR_CQ, attr.cq)) {
      VERBENA_TRY(create_completion_queues(0, recv_cq == nullptr ? attr.attr.max_wr : 0));
      attr.cq = recv_cq;
    }
    return create_shared_receive_queue(device_->context, attr);
  }();
  if (!made) {
    destroy_completion_queues();
    return pass_on(made);
  }
  srq = *made;
  return {};
}

Result<void> Id::create_srq(ibv_pd* domain, ibv_srq_init_attr& attr) {
  ibv_srq_init_attr_ex extended{
      .srq_context = attr.srq_context,
      .attr = attr.attr,
      .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
      .srq_type = qp_type == IBV_QPT_XRC_RECV ? IBV_SRQT_XRC : IBV_SRQT_BASIC,
      .pd = domain};
  return create_srq(extended).map([&] { attr.attr = extended.attr; });
}

Result<void> Id::destroy_srq() {
  VERBENA_TRY(destroy_and_forget(srq));
  destroy_completion_queues();
  return {};
}

}  // namespace verbena::cm
