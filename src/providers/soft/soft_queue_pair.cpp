// SoftQueuePair: its life and its attributes. soft_posting.cpp has its requests.
#include "providers/soft/soft_queue_pair.h"

#include <algorithm>

#include "core/names.h"
#include "core/qp_rules.h"
#include "providers/soft/gateway.h"
#include "providers/soft/limits.h"
#include "providers/soft/qp_attributes.h"
#include "providers/soft/qp_description.h"
#include "providers/soft/terms_notice.h"

namespace verbena::soft {
namespace {

wire::Service service_of(ibv_qp_type type) {
  switch (type) {
    case IBV_QPT_UC:
      return wire::Service::kUc;
    case IBV_QPT_UD:
      return wire::Service::kUd;
    case IBV_QPT_XRC_SEND:
      return wire::Service::kXrc;
    default:
      return wire::Service::kRc;
  }
}

}  // namespace

SoftQueuePair::SoftQueuePair(SoftContext& owner, Network& network, std::uint32_t qp_number,
                             const ibv_qp_init_attr_ex& attr)
    : QueuePair(owner, attr),
      network_(network),
      lock_(network.queue_pairs().lock_of(qp_number)),
      engine_(network, qp_number,
              {.owner = this,
               .send_queue = soft_queue(attr.send_cq),
               .receive_queue = soft_queue(attr.recv_cq),
               .shared_queue = shared_queue(),
               .device = owner.soft_device().tag()}) {
  set_qp_number(qp_number);
  accept_simple_requests();
  forget_attributes();
  describe(*this, engine_);
}

void SoftQueuePair::announce(const SendingTerms& terms) {
  const Locked locked(lock_);
  engine_.send_terms(terms_notice(engine_.connection().dest_qp, terms));
}

void SoftQueuePair::forget_attributes() {
  address_ = {};
  engine_.connection() = {.service = service_of(type()),
                          .mtu_shift = context_of(*this).soft_device().attachment().mtu_shift,
                          .has_own_receives = qp_base.srq == nullptr,
                          .qp_number = number(),
                          .domain = &object_of(qp_base.pd).protection()};
}

Result<void> SoftQueuePair::allocate_queues() {
  const ibv_qp_cap& cap = capacities();
  ProtectionDomain* lender = &object_of(qp_base.pd);
  VERBENA_TRY(sends().allocate(cap, type() == IBV_QPT_UD || type() == IBV_QPT_XRC_SEND, lender));
  engine_.endpoint().responder().set_max_receive_sge(
      shared_queue() != nullptr ? shared_queue()->max_sge() : cap.max_recv_sge);
  return engine_.receives().allocate(cap.max_recv_wr, cap.max_recv_sge, engine_.connection().domain,
                                     lender, Kind::kQueuePair);
}

void SoftQueuePair::purge_completions() {
  soft_queue(qp_base.send_cq)->purge(*this);
  if (qp_base.recv_cq != nullptr && qp_base.recv_cq != qp_base.send_cq)
    soft_queue(qp_base.recv_cq)->purge(*this);
}

Result<void> SoftQueuePair::retire() {
  if (is_parents()) return {};
  if (type() == IBV_QPT_UD) VERBENA_TRY(network_.groups().release(number(), owner().is_closing()));
  // A CM message of this process does not take the lane, and must not pass what was sent on it.
  if (soft_queue(qp_base.send_cq)->lanes() != 0) network_.progress().catch_up();
  {
    const Locked locked(lock_);
    engine_.enter(IBV_QPS_RESET);
  }
  network_.queue_pairs().release(number());
  purge_completions();
  context_of(*this).forget_events(*this);
  return {};
}

Result<link::Link*> SoftQueuePair::reach(std::uint32_t dest_qp) {
  link::Fabric& fabric = network_.fabric();
  if (link::slot_of(dest_qp) != fabric.slot() || (type() != IBV_QPT_RC && type() != IBV_QPT_UC)) {
    return fabric.reach(link::slot_of(dest_qp));
  }
  Result<link::Link*> lane =
      fabric.reach_within(number(), dest_qp, soft_queue(qp_base.send_cq)->lanes());
  if (!lane) return lane;
  for (ibv_cq* cq : {qp_base.send_cq, qp_base.recv_cq}) soft_queue(cq)->add_lanes((*lane)->lane());
  return lane;
}

// A peer that is not there is no error yet: on a wire, only a request would find that out.
Result<void> SoftQueuePair::set_address(const ibv_qp_attr& attr, int mask) {
  Result<Path> path = context_of(*this).soft_device().resolve(attr.ah_attr);
  if (!path) return pass_on(path);
  if (path->multicast) return fail(EINVAL, "only a UD QP can send to a multicast GID");
  if (path->routing.device == wire::kOtherMachine) return set_remote_address(attr, mask, *path);
  const std::uint32_t dest_qp =
      (mask & IBV_QP_DEST_QPN) != 0 ? attr.dest_qp_num : engine_.connection().dest_qp;
  Result<link::Link*> link = path->reachable ? reach(dest_qp) : nullptr;
  if (!link && link.error().code != ECONNREFUSED) return pass_on(link);
  engine_.connect(link.value_or(nullptr));
  engine_.set_peer_device(path->routing.device);
  address_ = attr.ah_attr;
  return {};
}

Result<void> SoftQueuePair::set_remote_address(const ibv_qp_attr& attr, int mask,
                                               const Path& path) {
  if (type() == IBV_QPT_XRC_SEND) return refuse_remote_xrc();
  const SoftDevice& device = context_of(*this).soft_device();
  if ((mask & IBV_QP_PATH_MTU) != 0 && attr.path_mtu > device.mtu()) {
    return fail(EINVAL, "path_mtu is {}, but the interface allows {}; use the port's active_mtu",
                128 << attr.path_mtu, 128 << device.mtu());
  }
  engine_.send_saved_ack();
  engine_.connect_across(path.routing);
  address_ = attr.ah_attr;
  return {};
}

Result<void> SoftQueuePair::apply(const ibv_qp_attr& asked, int mask) {
  if (is_parents()) return refuse_inherited();
  // What arrived before this call belongs to the old state.
  network_.progress().catch_up();
  const Locked locked(lock_);
  ibv_qp_attr attr = asked;
  // Programs copy this from the peer, and another kind of device may allow more. Fewer is safe.
  if (!engine_.is_lossless() && !context_of(*this).soft_device().config().profile) {
    attr.max_rd_atomic = std::min(attr.max_rd_atomic, transport::kMaxReadsIn);
  }
  transport::Connection& connection = engine_.connection();
  transport::Endpoint<Engine>& endpoint = engine_.endpoint();
  Result<int> checked = check_modification(owner(), type(), connection.state, attr, mask);
  if (!checked) return pass_on(checked);
  mask = *checked;
  const ibv_qp_state state = (mask & IBV_QP_STATE) != 0 ? attr.qp_state : connection.state;
  if (connection.state == IBV_QPS_SQD && state == IBV_QPS_SQD && !endpoint.requester().is_idle()) {
    return fail(EBUSY, "the send queue is still draining; wait for IBV_EVENT_SQ_DRAINED");
  }
  if ((mask & IBV_QP_AV) != 0) VERBENA_TRY(set_address(attr, mask));

  store_attributes(connection, attr, mask);
  if ((mask & IBV_QP_AV) != 0) describe_path(*this, address_, engine_, network_.tap());
  if ((mask & IBV_QP_RQ_PSN) != 0) endpoint.responder().start(attr.rq_psn);
  if ((mask & IBV_QP_SQ_PSN) != 0) endpoint.requester().start(attr.sq_psn);
  if (state != connection.state) {
    endpoint.requester().begin_drain((mask & IBV_QP_EN_SQD_ASYNC_NOTIFY) != 0 &&
                                     attr.en_sqd_async_notify != 0);
  }
  // First, since polling a completion would free slots of the emptied queues.
  if (state == IBV_QPS_RESET) purge_completions();
  engine_.enter(state);
  if (state == IBV_QPS_RESET) forget_attributes();
  requested_state_ = state;
  return {};
}

Result<ibv_qp_attr> SoftQueuePair::read_attributes(int /*mask*/) {
  if (is_parents()) return refuse_inherited();
  network_.progress().catch_up();
  const Locked locked(lock_);
  transport::Endpoint<Engine>& endpoint = engine_.endpoint();
  ibv_qp_attr attr = load_attributes(engine_.connection());
  attr.rq_psn = endpoint.responder().expected_psn();
  attr.sq_psn = endpoint.requester().next_psn();
  attr.sq_draining = attr.qp_state == IBV_QPS_SQD && !endpoint.requester().is_idle() ? 1 : 0;
  attr.ah_attr = address_;
  return attr;
}

Made<QueuePair> SoftContext::make_queue_pair(ibv_qp_init_attr_ex& attr) {
  if (attr.create_flags != 0) return lacks("QP creation flags");
  if (attr.qp_type == IBV_QPT_XRC_RECV) return make_xrc_target(attr);
  VERBENA_TRY(check_inline_capacity(attr.cap, kMaxInlineSize));
  attr.cap.max_send_sge = std::max(attr.cap.max_send_sge, 1U);
  if (attr.recv_cq != nullptr && attr.srq == nullptr)
    attr.cap.max_recv_sge = std::max(attr.cap.max_recv_sge, 1U);

  Result<Network*> network = node_->join_fabric();
  if (!network) return pass_on(network);
  if (attr.qp_type == IBV_QPT_UD) {
    for (const auto& port : (*network)->ports()) port->keep_ip_headers();
  }
  Result<Network::QpReservation> reserved = (*network)->reserve_qp_number();
  if (!reserved) return pass_on(reserved);
  auto queue_pair = std::make_unique<SoftQueuePair>(*this, **network, reserved->number(), attr);
  VERBENA_TRY(queue_pair->allocate_queues());
  reserved->publish(&queue_pair->engine());
  return queue_pair;
}

Made<AddressHandle> SoftContext::make_address_handle(ProtectionDomain& domain,
                                                     const ibv_ah_attr& attr) {
  Result<Path> path = soft_device().resolve(attr);
  if (!path) return pass_on(path);
  return std::make_unique<SoftAddress>(domain, *path);
}

}  // namespace verbena::soft
