// A handle on an XRC target QP, from creating it or from ibv_open_qp. The target lasts while any
// process has a handle, and its creator lives.
#include "providers/soft/network.h"
#include "providers/soft/qp_attributes.h"
#include "providers/soft/soft_context.h"
#include "providers/soft/xrc_domain.h"

namespace verbena::soft {
namespace {

class XrcTarget final : public QueuePair {
 public:
  // The record already counts this handle.
  XrcTarget(SoftContext& owner, Network& network, std::uint32_t qp_number,
            const ibv_qp_init_attr_ex& attr)
      : QueuePair(owner, attr), network_(network), domain_(xrc_domain_id(attr.xrcd)) {
    set_qp_number(qp_number);
    network.xrc().add_handle(*this);
  }

  Result<void> retire() override {
    if (is_parents()) return {};
    network_.xrc().remove_handle(*this);
    (void)with_record([](XrcRecord& record) { record.remove_handle(); });
    context_of(*this).forget_events(*this);
    return {};
  }

 private:
  template <class Use>
  Result<void> with_record(Use use) {
    if (is_parents()) return refuse_inherited();
    bool ours = false;
    VERBENA_TRY(XrcRecord::visit(network_.fabric(), number(), [&](XrcRecord& record) {
      ours = record.domain() == domain_;
      if (ours) use(record);
    }));
    if (!ours) return fail(ENOENT, "the target has ended with the process that made it");
    return {};
  }

  static Failure refuse_posting() {
    return fail(EINVAL, "an XRC_RECV QP has no queues; receives go to an SRQ of its domain");
  }
  Result<void> stage_send(const SendRequest& /*request*/) override { return refuse_posting(); }
  void commit_sends() override {}
  void discard_sends() override {}
  Result<void> stage_receive(const ibv_recv_wr& /*request*/) override { return refuse_posting(); }
  void commit_receives() override {}

  Result<void> apply(const ibv_qp_attr& attr, int mask) override {
    Result<ibv_qp_attr> present = read_attributes(0);
    if (!present) return pass_on(present);
    Result<int> checked = check_modification(owner(), type(), present->qp_state, attr, mask);
    if (!checked) return pass_on(checked);
    if ((*checked & IBV_QP_AV) != 0) {
      Result<Path> path = context_of(*this).soft_device().resolve(attr.ah_attr);
      if (!path) return pass_on(path);
      if (path->routing.device == wire::kOtherMachine) return refuse_remote_xrc();
      address_ = attr.ah_attr;
    }
    return with_record([&](XrcRecord& record) {
      transport::Connection connection = record.view().connection;
      if ((*checked & IBV_QP_STATE) != 0) connection.state = attr.qp_state;
      if (connection.state == IBV_QPS_RESET) return record.reset();
      store_attributes(connection, attr, *checked);
      if ((*checked & IBV_QP_RQ_PSN) != 0) record.set_expected_psn(record.life(), attr.rq_psn);
      record.set_connection(connection);
    });
  }

  Result<ibv_qp_attr> read_attributes(int /*mask*/) override {
    if (!is_parents()) network_.progress().catch_up();
    ibv_qp_attr attr{};
    VERBENA_TRY(with_record([&](XrcRecord& record) {
      const XrcRecord::View view = record.view();
      attr = load_attributes(view.connection);
      attr.rq_psn = view.expected_psn;
    }));
    attr.ah_attr = address_;
    return attr;
  }

  Network& network_;  // Not for a forked child to use.
  std::uint64_t domain_;
  ibv_ah_attr address_{};
};

}  // namespace

Made<QueuePair> SoftContext::make_xrc_target(const ibv_qp_init_attr_ex& attr) {
  Result<Network*> joined = node_->join_fabric();
  if (!joined) return pass_on(joined);
  Network& network = **joined;
  // It is never published: once there is a record, that keeps the number from reuse.
  Result<Network::QpReservation> reserved = network.reserve_qp_number();
  if (!reserved) return pass_on(reserved);
  auto target = std::make_unique<XrcTarget>(*this, network, reserved->number(), attr);
  XrcRecord(network.fabric().doorbell().mailbox().board[link::index_of(reserved->number())])
      .create(xrc_domain_id(attr.xrcd));
  return target;
}

Made<QueuePair> SoftContext::open_queue_pair(const ibv_qp_open_attr& attr) {
  Result<Network*> joined = node_->join_fabric();
  if (!joined) return pass_on(joined);
  bool opened = false;
  const auto try_open = [&] {
    return XrcRecord::visit((*joined)->fabric(), attr.qp_num, [&](XrcRecord& record) {
      opened = attr.qp_num <= wire::kQpNumberMask && record.add_handle(xrc_domain_id(attr.xrcd));
    });
  };
  // The first contact with the creator needs its thread to answer.
  const Nanoseconds deadline = read_clock() + 10 * kSecond;
  Result<void> found = try_open();
  for (; !found && found.error().code == EINPROGRESS && read_clock() < deadline;
       found = try_open()) {
    wait_briefly(FutexWord{0}, 0, 100 * kMicrosecond);
  }
  if (!found && found.error().code == EINPROGRESS)
    return fail(ETIMEDOUT, "{}", found.error().reason);
  if (!opened) {
    return fail(EINVAL, "this XRC domain has no target {:#x}", attr.qp_num);
  }
  const ibv_qp_init_attr_ex init{
      .qp_context = attr.qp_context, .qp_type = IBV_QPT_XRC_RECV, .xrcd = attr.xrcd};
  try {
    return std::make_unique<XrcTarget>(*this, **joined, attr.qp_num, init);
  } catch (const std::bad_alloc&) {
    (void)XrcRecord::visit((*joined)->fabric(), attr.qp_num, [&](XrcRecord& record) {
      if (record.domain() == xrc_domain_id(attr.xrcd)) record.remove_handle();
    });
    throw;
  }
}

}  // namespace verbena::soft
