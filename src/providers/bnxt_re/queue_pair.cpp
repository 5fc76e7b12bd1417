#include "providers/bnxt_re/queue_pair.h"

#include <rdma/bnxt_re-abi.h>

#include <algorithm>
#include <utility>

#include "providers/bnxt_re/completion_queue.h"

namespace verbena::bnxt_re {

struct BnxtQp::Parts {
  RingShape send_shape;
  RingShape receive_shape;
  TableFormat table_format;
  Mapping send_ring;
  Mapping receive_ring;
  std::uint64_t tag = QpDirectory::kNoTag;  // The QP takes it over.
  QpDirectory& directory;

  ~Parts() {
    if (tag != QpDirectory::kNoTag) directory.release(tag);
  }
  Result<void> allocate();
};

namespace {

Result<void> check_creation(const BnxtContext& context, const ibv_qp_init_attr_ex& attr) {
  if (attr.qp_type != IBV_QPT_RC && attr.qp_type != IBV_QPT_UD) {
    return context.lacks("QPs other than RC and UD");
  }
  VERBENA_TRY(check_inline_capacity(attr.cap, kMaxInline));
  std::uint64_t send_ops = 0;
  for (unsigned code = 0; code < kOpcodes.size(); ++code) {
    if ((supported_opcodes(context) >> code & 1) != 0) send_ops |= kOpcodes[code].send_ops_flag;
  }
  return check_send_ops(context, attr.send_ops_flags, send_ops);
}

}  // namespace

Result<void> BnxtQp::Parts::allocate() {
  Result<Mapping> sending = Mapping::anonymous(send_shape.depth * sizeof(RequestEntry) +
                                               SearchTable::bytes(table_format, send_shape.depth));
  if (!sending) return pass_on(sending);
  send_ring = std::move(*sending);
  Result<Mapping> receiving = Mapping::anonymous(receive_shape.depth * sizeof(RequestEntry));
  if (!receiving) return pass_on(receiving);
  receive_ring = std::move(*receiving);
  return directory.reserve().map([&](std::uint64_t reserved) { tag = reserved; });
}

Made<QueuePair> BnxtQp::create(BnxtContext& owner, ibv_qp_init_attr_ex& attr) {
  VERBENA_TRY(check_creation(owner, attr));
  const std::uint32_t max_qp_wr = owner.limits().max_qp_wr;
  Parts parts{
      .send_shape = RingShape::for_sends(attr.cap.max_send_wr, max_qp_wr),
      .receive_shape = RingShape::for_receives(attr.cap.max_recv_wr, max_qp_wr),
      .table_format = attr.qp_type == IBV_QPT_RC ? owner.table_format() : TableFormat::kNone,
      .directory = owner.directory()};
  VERBENA_TRY(parts.allocate());

  const bnxt_re_qp_req request{
      .qpsva = reinterpret_cast<std::uintptr_t>(parts.send_ring.as<void>()),
      .qprva = reinterpret_cast<std::uintptr_t>(parts.receive_ring.as<void>()),
      .qp_handle = parts.tag};
  bnxt_re_qp_resp response{};
  Result<uverbs::CreatedQp> created = owner.create_qp(attr, uverbs::exchanging(request, response));
  if (!created) return pass_on(created);
  created->qp_number = response.qpid;

  // The entries' size is what bounds these, whatever the kernel has answered.
  attr.cap = {.max_send_wr = parts.send_shape.capacity,
              .max_recv_wr = parts.receive_shape.capacity,
              .max_send_sge = std::min(attr.cap.max_send_sge, kMaxScatter),
              .max_recv_sge = std::min(attr.cap.max_recv_sge, kMaxScatter),
              .max_inline_data = std::min(attr.cap.max_inline_data, kMaxInline)};
  auto qp = std::make_unique<BnxtQp>(owner, attr, std::move(*created), parts);
  qp->send_cq_.attach(*qp, qp->sends_);
  qp->receive_cq_.attach(*qp, qp->receives_);
  return qp;
}

BnxtQp::BnxtQp(BnxtContext& owner, const ibv_qp_init_attr_ex& attr, uverbs::CreatedQp created,
               Parts& parts)
    : KernelQueuePair(owner, attr, std::move(created)),
      sends_(std::move(parts.send_ring), parts.send_shape, Ring::kSends),
      table_(parts.table_format, sends_.entries() + parts.send_shape.depth, parts.send_shape.depth),
      can_stall_(owner.is_first_generation() && attr.qp_type == IBV_QPT_UD),
      receives_(std::move(parts.receive_ring), parts.receive_shape, Ring::kReceives),
      send_cq_(static_cast<BnxtCq&>(object_of(attr.send_cq))),
      receive_cq_(static_cast<BnxtCq&>(object_of(attr.recv_cq))),
      directory_(parts.directory),
      tag_(std::exchange(parts.tag, QpDirectory::kNoTag)) {
  sends_.set_doorbell(owner.doorbell(qp_base.qp_num));
  receives_.set_doorbell(owner.doorbell(qp_base.qp_num));
  directory_.enter(tag_, *this);
}

BnxtQp::~BnxtQp() {
  discard_completions();
  send_cq_.detach(sends_);
  receive_cq_.detach(receives_);
  directory_.release(tag_);
}

void BnxtQp::discard_completions() {
  send_cq_.discard_completions(tag_);
  if (&receive_cq_ != &send_cq_) receive_cq_.discard_completions(tag_);
}

Result<void> BnxtQp::apply(const ibv_qp_attr& attr, int mask) {
  VERBENA_TRY(KernelQueuePair::apply(attr, mask));
  if ((mask & IBV_QP_PATH_MTU) != 0) table_.set_mtu(128U << attr.path_mtu);
  if ((mask & IBV_QP_SQ_PSN) != 0) table_.set_next_psn(attr.sq_psn);
  if ((mask & IBV_QP_STATE) == 0) return {};

  postable_opcodes_ = attr.qp_state >= IBV_QPS_RTS ? supported_opcodes(owner()) : 0;
  takes_receives_ = attr.qp_state != IBV_QPS_RESET;
  if (attr.qp_state == IBV_QPS_RESET) {
    discard_completions();  // First, or a terminal one in either CQ could start a flush again.
    send_cq_.reset(sends_);
    receive_cq_.reset(receives_);
    table_.reset();
  }
  return {};
}

void BnxtQp::start_flushing() {
  send_cq_.start_flushing(sends_);
  receive_cq_.start_flushing(receives_);
}

void BnxtQp::flush_if_in_error() {
  const Locked no_modify(receive_lock());
  const Result<ibv_qp_attr> present = read_attributes(IBV_QP_STATE);
  if (present && present->qp_state == IBV_QPS_ERR) start_flushing();
}

}  // namespace verbena::bnxt_re
