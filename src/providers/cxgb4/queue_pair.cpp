// Creating, changing and destroying a QP. Posting is in posting.cpp.
#include "providers/cxgb4/queue_pair.h"

#include <rdma/cxgb4-abi.h>

#include "core/arguments.h"
#include "providers/cxgb4/completion_queue.h"

namespace verbena::cxgb4 {
namespace {

Cq& cq_of(ibv_cq* cq) { return static_cast<Cq&>(object_of(cq)); }

Result<Qp::Parts> map_parts(const uverbs::Node& node, const c4iw_create_qp_resp& response) {
  Result<WorkRing> sends =
      WorkRing::map(node,
                    {response.sq_key, response.sq_memsize, response.sq_db_gts_key, response.sq_size,
                     response.sqid & response.qid_mask},
                    kSlotsPerSend);
  if (!sends) return pass_on(sends);
  Result<WorkRing> receives =
      WorkRing::map(node,
                    {response.rq_key, response.rq_memsize, response.rq_db_gts_key, response.rq_size,
                     response.rqid & response.qid_mask},
                    kSlotsPerReceive);
  if (!receives) return pass_on(receives);
  return Qp::Parts{std::move(*sends), std::move(*receives), response.sq_size, response.rq_size,
                   (response.flags & C4IW_QPF_WRITE_W_IMM) != 0};
}

}  // namespace

Made<QueuePair> Qp::make(uverbs::KernelContext& context, ibv_qp_init_attr_ex& attr) {
  if (attr.qp_type != IBV_QPT_RC) return context.lacks("QP type but RC, like all iWARP devices");
  VERBENA_TRY(check_inline_capacity(attr.cap, kMaxInline));
  VERBENA_TRY(check_bounds({
      {"max_send_sge", attr.cap.max_send_sge, "the adapter's limit", kMaxSendPieces},
      {"max_recv_sge", attr.cap.max_recv_sge, "the adapter's limit", kMaxReceivePieces},
  }));
  const ibv_qp_cap asked = attr.cap;

  c4iw_create_qp_resp response{};
  Result<uverbs::CreatedQp> created = context.create_qp(attr, uverbs::receiving(response));
  if (!created) return pass_on(created);
  if ((response.flags & C4IW_QPF_ONCHIP) != 0) return context.lacks("send ring in host memory");
  Result<Parts> parts = map_parts(context.node(), response);
  if (!parts) return pass_on(parts);
  VERBENA_TRY(
      check_send_ops(context, attr.send_ops_flags,
                     IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_INV |
                         IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_READ |
                         (parts->has_write_immediate ? IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM : 0)));

  // These bound what we write to the rings, so they are ours to say.
  attr.cap = {response.sq_size - 1, response.rq_size - 1, asked.max_send_sge, asked.max_recv_sge,
              kMaxInline};
  auto qp = std::make_unique<Qp>(context, attr, std::move(*created), std::move(*parts));
  cq_of(attr.send_cq).attach(qp->sends_);
  cq_of(attr.recv_cq).attach(qp->receives_);
  return qp;
}

Qp::Qp(uverbs::KernelContext& owner, const ibv_qp_init_attr_ex& attr, uverbs::CreatedQp created,
       Parts parts)
    : KernelQueuePair(owner, attr, std::move(created)),
      has_write_immediate_(parts.has_write_immediate),
      sends_{*this, WorkQueue::Side::kSend, send_lock(), std::move(parts.send_ring),
             RequestLog(parts.send_size)},
      receives_{*this, WorkQueue::Side::kReceive, receive_lock(), std::move(parts.receive_ring),
                RequestLog(parts.receive_size)} {}

Result<void> Qp::retire() {
  // First, or a poller could abort whichever QP gets this one's handle next.
  leave_cqs();
  return KernelQueuePair::retire();
}

void Qp::leave_cqs() {
  cq_of(qp_base.send_cq).detach(sends_);
  cq_of(qp_base.recv_cq).detach(receives_);
}

void Qp::abort_connection() {
  const NoCancel no_cancel;
  stop();
  // The kernel refuses only when the connection is already ending, which ends in a flush too.
  std::ignore = modify_in_kernel({.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
}

Result<void> Qp::apply(const ibv_qp_attr& attr, int mask) {
  if ((mask & (IBV_QP_SQ_PSN | IBV_QP_RQ_PSN)) != 0) {
    return fail(EINVAL, "iWARP has no PSNs; connect the QP through librdmacm (perftest's -R)");
  }
  VERBENA_TRY(KernelQueuePair::apply(attr, mask));
  // The driver takes RESET to mean idle, and leaves the adapter where it was in both rings. So a QP
  // that has failed stays stopped, but its requests go unreported, as after any reset.
  if ((mask & IBV_QP_STATE) != 0 && raw_value(attr.qp_state) == IBV_QPS_RESET && has_stopped()) {
    leave_cqs();
  }
  return {};
}

}  // namespace verbena::cxgb4
