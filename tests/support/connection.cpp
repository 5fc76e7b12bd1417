#include "support/connection.h"

#include "support/device.h"
#include "support/request.h"

namespace verbena::test {
namespace {

// From ibv_modify_qp(3), and for XRC from the specification's annex A14.
int required_attributes(ibv_qp_state state, ibv_qp_type type) {
  constexpr int kPath = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  constexpr int kResponder = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  constexpr int kRequester =
      IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
  switch (state) {
    case IBV_QPS_INIT:
      return IBV_QP_PKEY_INDEX | IBV_QP_PORT |
             (type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
    case IBV_QPS_RTR:
      if (type == IBV_QPT_RC || type == IBV_QPT_XRC_RECV) return kPath | kResponder;
      return type == IBV_QPT_UD ? 0 : kPath;
    case IBV_QPS_RTS:
      if (type == IBV_QPT_RC || type == IBV_QPT_XRC_SEND) return IBV_QP_SQ_PSN | kRequester;
      return type == IBV_QPT_XRC_RECV ? IBV_QP_SQ_PSN | IBV_QP_TIMEOUT : IBV_QP_SQ_PSN;
    default:
      return 0;
  }
}

}  // namespace

Transition transition_to(ibv_qp_state state, ibv_qp_type type, const Address& peer,
                         const Connection& connection) {
  return {{.qp_state = state,
           .path_mtu = connection.mtu,
           .qkey = kQkey,
           .rq_psn = peer.psn,
           .sq_psn = connection.psn,
           .dest_qp_num = peer.qp_num,
           .qp_access_flags = connection.access,
           .ah_attr = peer.path,
           .max_rd_atomic = connection.max_rd_atomic,
           .max_dest_rd_atomic = connection.max_dest_rd_atomic,
           .min_rnr_timer = connection.min_rnr_timer,
           .port_num = kPort,
           .timeout = connection.timeout,
           .retry_cnt = connection.retry_count,
           .rnr_retry = connection.rnr_retry},
          IBV_QP_STATE | required_attributes(state, type)};
}

int try_modify(ibv_qp* qp, Transition transition) {
  return ibv_modify_qp(qp, &transition.attributes, transition.mask);
}

void bring_up(ibv_qp* qp, const Address& peer, const Connection& connection, ibv_qp_state state) {
  for (const ibv_qp_state step : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    if (step > state) return;
    require_success(try_modify(qp, transition_to(step, qp->qp_type, peer, connection)),
                    "ibv_modify_qp");
  }
}

ibv_qp_attr query(ibv_qp* qp) {
  constexpr int kEverything = (IBV_QP_DEST_QPN << 1) - 1;
  ibv_qp_attr attributes{};
  ibv_qp_init_attr init{};
  require_success(ibv_query_qp(qp, &attributes, kEverything, &init), "ibv_query_qp");
  return attributes;
}

}  // namespace verbena::test
