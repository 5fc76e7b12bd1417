#include <algorithm>
#include <cstring>

#include "core/names.h"
#include "core/qp_rules.h"
#include "providers/rxe/queues.h"
#include "providers/rxe/translation.h"

namespace verbena::rxe {
namespace {

// Fills in the fields that are the opcode's own.
void describe_target(const SendRequest& request, ibv_qp_type type, rxe_send_wqe& entry) {
  const ibv_send_wr& wr = request.wr;
  auto& target = entry.wr.wr;
  switch (request.opcode.operation) {
    case wire::Operation::kWrite:
    case wire::Operation::kRead:
      target.rdma = {wr.wr.rdma.remote_addr, wr.wr.rdma.rkey};
      entry.iova = wr.wr.rdma.remote_addr;
      return;
    case wire::Operation::kCompareSwap:
    case wire::Operation::kFetchAdd:
      target.atomic = {wr.wr.atomic.remote_addr, wr.wr.atomic.compare_add, wr.wr.atomic.swap,
                       wr.wr.atomic.rkey};
      entry.iova = wr.wr.atomic.remote_addr;
      return;
    default:
      break;
  }
  if (type == IBV_QPT_UD) {
    target.ud.remote_qpn = wr.wr.ud.remote_qpn;
    target.ud.remote_qkey = wr.wr.ud.remote_qkey;
    target.ud.ah_num = static_cast<const RxeAddressHandle&>(object_of(wr.wr.ud.ah)).index();
  } else if (request.code == IBV_WR_BIND_MW) {
    const ibv_mw_bind_info& info = wr.bind_mw.bind_info;
    target.mw = {.addr = info.addr,
                 .length = info.length,
                 .mr_lkey = info.mr != nullptr ? info.mr->lkey : 0,
                 .mw_rkey = wr.bind_mw.mw->rkey,
                 .rkey = wr.bind_mw.rkey,
                 .access = info.mw_access_flags};
  }
}

void describe_data(const SendRequest& request, rxe_send_wqe& entry) {
  entry.dma.length = entry.dma.resid = static_cast<std::uint32_t>(request.length);
  std::byte* next = data_of(entry);
  if (!request.is_inline) {
    entry.dma.num_sge = static_cast<std::uint32_t>(request.data.size());
    std::ranges::copy(std::as_bytes(request.data), next);
    return;
  }
  for (const ibv_sge& piece : request.data) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    next = std::copy_n(reinterpret_cast<const std::byte*>(piece.addr), piece.length, next);
  }
}

class RxeQueuePair final : public uverbs::KernelQueuePair {
 public:
  RxeQueuePair(uverbs::KernelContext& owner, const ibv_qp_init_attr_ex& attr,
               uverbs::CreatedQp created, Ring sends, Ring receives)
      : KernelQueuePair(owner, attr, std::move(created)),
        sends_(std::move(sends)),
        receives_(std::move(receives)) {}

 private:
  Result<void> stage_send(const SendRequest& request) override {
    const ibv_send_wr& wr = request.wr;
    const KernelOpcode& opcode = kKernelOpcodes[request.code];
    if ((opcode.valid_on & type_bit(type())) == 0) [[unlikely]] {
      return fail(EINVAL, "wr_id {:#x}: rxe has no {} on a {} QP", wr.wr_id, request.opcode.name,
                  type_name(type()));
    }
    // The kernel would refuse only the doorbell, and run the request once the QP is ready.
    if (!accepts_sends(asked_state_)) [[unlikely]]
      return refuse_send_in(asked_state_);
    if (request.length > kMaxLength) [[unlikely]] {
      return fail(EINVAL, "wr_id {:#x}: {} bytes are beyond max_msg_sz", wr.wr_id, request.length);
    }
    if (doorbell_error_ != 0) [[unlikely]] {
      return fail(doorbell_error_, "the kernel refused an earlier doorbell: {}",
                  errno_text(doorbell_error_));
    }
    auto* entry = sends_.stage<rxe_send_wqe>();
    if (entry == nullptr) [[unlikely]]
      return refuse_full_send_queue(sends_.capacity());

    std::memset(static_cast<void*>(entry), 0, kDataOffset<rxe_send_wqe>);
    entry->wr.wr_id = wr.wr_id;
    entry->wr.opcode = opcode.value;
    entry->wr.send_flags =
        kernel_send_flags(request.is_inline ? wr.send_flags : wr.send_flags & ~IBV_SEND_INLINE);
    entry->wr.ex.imm_data = wr.imm_data;  // Or the key to invalidate.
    describe_target(request, type(), *entry);
    describe_data(request, *entry);
    return {};
  }

  void commit_sends() override {
    if (sends_.publish()) ring_doorbell();
  }

  // It is a list of no requests.
  void ring_doorbell() {
    ib_uverbs_post_send_resp response{};
    const Result<void> rung = node().call(
        uverbs::kPostSend,
        {.qp_handle = kernel_handle().number(), .wqe_size = sizeof(ib_uverbs_send_wr)}, response);
    if (rung) [[likely]]
      return;
    // These requests cannot be taken back, but more would only wait behind them for ever.
    doorbell_error_ = rung.error().code;
    recall(explain(subject(), rung.error()));
  }

  void discard_sends() override { sends_.discard(); }

  Result<void> stage_receive(const ibv_recv_wr& request) override {
    if (!receives_) [[unlikely]]
      return fail(EINVAL, "the QP takes its receives from an SRQ; use ibv_post_srq_recv");
    if (asked_state_ == IBV_QPS_RESET) [[unlikely]]
      return refuse_receive_in_reset();
    return stage_receive_in(receives_, request);
  }

  void commit_receives() override {
    if (!receives_.publish() || asked_state_ != IBV_QPS_ERR) [[likely]]
      return;
    // The kernel flushes receives only on entering ERR, and programs drain a QP by posting one
    // more.
    const Result<void> flushed = modify_in_kernel({.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
    if (!flushed) recall(explain(subject(), flushed.error()));
  }

  Result<void> apply(const ibv_qp_attr& attr, int mask) override {
    VERBENA_TRY(KernelQueuePair::apply(attr, mask));
    doorbell_error_ = 0;  // The kernel takes our commands.
    if ((mask & IBV_QP_STATE) == 0) return {};
    const ibv_qp_state before = std::exchange(asked_state_, attr.qp_state);
    // The kernel would leave the sends that SQD held back until the next one is posted.
    if (before == IBV_QPS_SQD && asked_state_ == IBV_QPS_RTS) ring_doorbell();
    return {};
  }

  int doorbell_error_ = 0;
  Ring sends_;
  Ring receives_;                             // Unmapped if the QP has an SRQ.
  ibv_qp_state asked_state_ = IBV_QPS_RESET;  // Changes under both locks. The kernel may be in ERR.
};

}  // namespace

Made<QueuePair> make_qp(uverbs::KernelContext& context, ibv_qp_init_attr_ex& attr) {
  VERBENA_TRY(check_send_ops(context, attr.send_ops_flags, send_ops_of(attr.qp_type)));
  VERBENA_TRY(check_inline_capacity(attr.cap, kMaxInlineData));
  rxe_create_qp_resp response{};
  Result<uverbs::CreatedQp> created = context.create_qp(attr, uverbs::receiving(response));
  if (!created) return pass_on(created);

  ibv_qp_cap& cap = attr.cap;
  const std::size_t data_size =
      std::max<std::size_t>(cap.max_send_sge * sizeof(rxe_sge), cap.max_inline_data);
  Result<Ring> sends =
      Ring::map(context.node(), response.sq_mi, kDataOffset<rxe_send_wqe> + data_size);
  if (!sends) return pass_on(sends);
  Result<Ring> receives = attr.srq == nullptr
                              ? map_receive_ring(context.node(), response.rq_mi, cap.max_recv_sge)
                              : Ring();
  if (!receives) return pass_on(receives);
  // The kernel rounds the rings up without saying so.
  cap.max_send_wr = sends->capacity();
  cap.max_recv_wr = receives->capacity();
  return std::make_unique<RxeQueuePair>(context, attr, std::move(*created), std::move(*sends),
                                        std::move(*receives));
}

}  // namespace verbena::rxe
