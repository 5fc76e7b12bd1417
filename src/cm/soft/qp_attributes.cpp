// What a handshake has settled, as the attributes of each state of the QP.
#include <algorithm>

#include "cm/soft/routes.h"
#include "cm/soft/soft_id.h"
#include "transport/response_memory.h"

namespace verbena::cm {
namespace {

std::uint8_t within_device(std::uint8_t depth) {
  return std::min<std::uint8_t>(depth, transport::kMaxReadsIn);
}

}  // namespace

Result<QpAttributes> SoftId::qp_attributes(ibv_qp_state state) {
  const std::scoped_lock locked(manager_.mutex());
  if (!has_device_) return fail(EINVAL, "the id has no device; resolve an address first");
  const wire::CmMessage* theirs = nullptr;
  if (connection_ != nullptr) {
    theirs = connection_->is_passive() ? &connection_->request() : connection_->reply();
  }
  QpAttributes found{.attr = {.port_num = 1},
                     .mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT};
  ibv_qp_attr& attr = found.attr;
  if (is_datagram()) {
    attr.qkey = RDMA_UDP_QKEY;
    found.mask |= IBV_QP_QKEY;
    return found;
  }
  if (state == IBV_QPS_INIT) {
    constexpr unsigned kAnswering = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
    if (connection_ != nullptr) attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
    if (theirs != nullptr && theirs->initiator_depth != 0) attr.qp_access_flags |= kAnswering;
    found.mask |= IBV_QP_ACCESS_FLAGS;
    return found;
  }
  if (theirs == nullptr || !path_ || (state != IBV_QPS_RTR && state != IBV_QPS_RTS)) {
    return fail(EINVAL,
                "there are attributes for INIT, and for RTR and RTS once the peer has spoken");
  }
  const wire::CmMessage& request = connection_->request();
  const bool answers = type_ == IBV_QPT_RC || type_ == IBV_QPT_XRC_RECV;
  const bool asks = type_ == IBV_QPT_RC || type_ == IBV_QPT_XRC_SEND;
  if (state == IBV_QPS_RTR) {
    attr = {.path_mtu = static_cast<ibv_mtu>(request.mtu),
            .rq_psn = psn_,
            .dest_qp_num = theirs->qp_number | theirs->xrc_target,
            .ah_attr = address_vector(manager_.device(), *path_),
            .max_dest_rd_atomic = within_device(theirs->initiator_depth)};
    found.mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                 (answers ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0);
    return found;
  }
  attr = {.sq_psn = theirs->psn,
          .max_rd_atomic = within_device(theirs->responder_resources),
          .timeout = ack_timeout_.value_or(request.ack_timeout),
          .retry_cnt = request.retry_count,
          .rnr_retry = theirs->rnr_retry_count};
  found.mask = IBV_QP_STATE | IBV_QP_SQ_PSN | (asks || answers ? IBV_QP_TIMEOUT : 0) |
               (asks ? IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC : 0);
  return found;
}

}  // namespace verbena::cm
