// The handshake, with the QP transitions that go with it.
#include <algorithm>

#include "cm/id.h"
#include "core/arguments.h"
#include "core/names.h"
#include "core/queue_pair.h"

namespace verbena::cm {
namespace {

std::uint8_t depth_limit(int device_limit) {
  return static_cast<std::uint8_t>(std::min(device_limit, RDMA_MAX_RESP_RES - 1));
}

}  // namespace

Result<QpAttributes> Id::qp_attributes(unsigned state) {
  if (state > IBV_QPS_ERR) return fail(EINVAL, "qp_state {} is no ibv_qp_state", state);
  Result<QpAttributes> found = back_end().and_then(
      [&](BackEnd* own) { return own->qp_attributes(static_cast<ibv_qp_state>(state)); });
  if (found) found->attr.qp_state = static_cast<ibv_qp_state>(state);
  return found;
}

Result<void> Id::move_qp(ibv_qp* queue_pair, ibv_qp_state state, const Offer* offer) {
  const QpAttributes plain{{.qp_state = state},
                           IBV_QP_STATE | (state == IBV_QPS_RTS ? IBV_QP_SQ_PSN : 0)};
  Result<QpAttributes> step = is_datagram() && state != IBV_QPS_INIT ? plain : qp_attributes(state);
  if (!step) return pass_on(step);
  if (offer != nullptr) {
    step->attr.max_dest_rd_atomic = offer->param.responder_resources;
    step->attr.max_rd_atomic = offer->param.initiator_depth;
  }
  Result<void> moved = object_of(queue_pair).modify(step->attr, step->mask);
  if (!moved) {
    moved.error().reason = text("{} cannot go to {}: {}", describe(object_of(queue_pair).subject()),
                                state_name(state), moved.error().reason);
  }
  return moved;
}

// INIT again, since only now are its access rights known.
Result<void> Id::start_qp(const Offer* offer) {
  VERBENA_TRY(check_not_destroyed(qp));
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    VERBENA_TRY(move_qp(qp, state, offer));
  }
  return {};
}

Result<void> Id::stop_qp(ibv_qp_state state) {
  if (qp == nullptr) return {};
  VERBENA_TRY(check_not_destroyed(qp));
  return object_of(qp).modify({.qp_state = state}, IBV_QP_STATE);
}

Result<Offer> Id::make_offer(const rdma_conn_param* param, std::uint8_t usual_responder_resources,
                             std::uint8_t usual_initiator_depth) {
  if (device_ == nullptr) return fail(EINVAL, "the id has no route and no request");
  if (param == nullptr && qp == nullptr && ps == RDMA_PS_TCP) {
    return fail(EINVAL, "the id has no QP, so conn_param must give a qp_num");
  }
  constexpr rdma_conn_param kUsual{.responder_resources = RDMA_MAX_RESP_RES,
                                   .initiator_depth = RDMA_MAX_INIT_DEPTH,
                                   .retry_count = 7,
                                   .rnr_retry_count = 7};
  Offer offer{param != nullptr ? *param : kUsual, local_ece_};
  if (offer.param.private_data == nullptr) offer.param.private_data_len = 0;
  if (qp != nullptr) {
    offer.param.qp_num = qp->qp_num;
    offer.param.srq = qp->srq != nullptr ? 1 : 0;
  }
  const auto settle = [&](std::uint8_t& depth, std::uint8_t usual, int limit, const char* name,
                          const char* limit_name) -> Result<void> {
    if (depth == RDMA_MAX_RESP_RES) depth = std::min(usual, depth_limit(limit));
    if (depth <= limit || ps != RDMA_PS_TCP) return {};
    return fail(EINVAL, "{} is {}, but {} is {}", name, depth, limit_name, limit);
  };
  const ibv_device_attr& limits = device_->context.limits();
  VERBENA_TRY(settle(offer.param.responder_resources, usual_responder_resources,
                     limits.max_qp_rd_atom, "responder_resources", "max_qp_rd_atom"));
  VERBENA_TRY(settle(offer.param.initiator_depth, usual_initiator_depth, limits.max_qp_init_rd_atom,
                     "initiator_depth", "max_qp_init_rd_atom"));
  return offer;
}

Result<void> Id::set_local_ece(const ibv_ece& ece) {
  if (qp != nullptr) return fail(EINVAL, "this is for a program that manages its own QP");
  if (ece.vendor_id == 0 || ece.comp_mask != 0) {
    return fail(EINVAL, "ece needs a vendor_id, and a comp_mask of 0");
  }
  local_ece_ = ece;
  return {};
}

Result<ibv_ece> Id::remote_ece() const {
  if (qp != nullptr) return fail(EINVAL, "this is for a program that manages its own QP");
  return remote_ece_;
}

Result<void> Id::connect(const rdma_conn_param* param) {
  Result<Offer> offer = make_offer(param, RDMA_MAX_RESP_RES, RDMA_MAX_INIT_DEPTH);
  if (!offer) return pass_on(offer);
  return run([&] { return (*back_end())->connect(*offer); });
}

Result<void> Id::accept(const rdma_conn_param* param) {
  Result<Offer> offer =
      make_offer(param, requested_.responder_resources, requested_.initiator_depth);
  if (!offer) return pass_on(offer);
  offer->ece.vendor_id = remote_ece_.vendor_id;
  if (is_datagram()) {
    // No event follows.
    const bool holds_request = is_synchronous();
    VERBENA_TRY((*back_end())->accept(*offer));
    if (holds_request) acknowledge_held_event();
    return {};
  }
  if (qp != nullptr) VERBENA_TRY(start_qp(&*offer));
  return run([&] {
    Result<void> accepted = (*back_end())->accept(*offer);
    if (!accepted) static_cast<void>(stop_qp());
    return accepted;
  });
}

Result<void> Id::reject(std::span<const std::uint8_t> data, std::uint8_t reason) {
  return back_end().and_then([&](BackEnd* own) { return own->reject(data, reason); });
}

Result<void> Id::establish() {
  if (qp != nullptr)
    return fail(EINVAL, "the id has a QP, so it is established without being asked");
  return back_end().and_then(&BackEnd::establish);
}

Result<void> Id::notify(unsigned qp_event) {
  return back_end().and_then([&](BackEnd* own) { return own->notify(qp_event); });
}

Result<void> Id::disconnect() {
  if (device_ == nullptr) return fail(EINVAL, "the id was never connected");
  // On iWARP, SQD starts an orderly close.
  const bool iwarp = verbs->device->transport_type == IBV_TRANSPORT_IWARP;
  VERBENA_TRY(stop_qp(iwarp ? IBV_QPS_SQD : IBV_QPS_ERR));
  return run([&] { return (*back_end())->disconnect(); });
}

}  // namespace verbena::cm
