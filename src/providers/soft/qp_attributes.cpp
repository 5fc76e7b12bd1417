#include "providers/soft/qp_attributes.h"

#include "core/newer_abi.h"
#include "core/qp_rules.h"

namespace verbena::soft {
namespace {

constexpr int kMtuCodeToShift = 7;  // IBV_MTU_256 is 1.

}  // namespace

Result<int> check_modification(Context& context, ibv_qp_type type, ibv_qp_state state,
                               const ibv_qp_attr& attr, int mask) {
  if ((mask & IBV_QP_RATE_LIMIT) != 0) return context.lacks("rate limits");
  Result<int> effective = check_transition(type, state, attr, mask);
  if (!effective) return effective;
  if ((mask & IBV_QP_ALT_PATH) != 0 ||
      ((mask & IBV_QP_PATH_MIG_STATE) != 0 && raw_value(attr.path_mig_state) != IBV_MIG_MIGRATED)) {
    return context.lacks("second port, and so no path migration");
  }
  VERBENA_TRY(check_attribute_values(context, attr, *effective));
  return effective;
}

void store_attributes(transport::Connection& connection, const ibv_qp_attr& attr, int mask) {
  const auto store = [&](int field, auto& to, auto value) {
    if ((mask & field) != 0) to = static_cast<std::remove_reference_t<decltype(to)>>(value);
  };
  store(IBV_QP_ACCESS_FLAGS, connection.access, attr.qp_access_flags);
  store(IBV_QP_QKEY, connection.qkey, attr.qkey);
  store(IBV_QP_PATH_MTU, connection.mtu_shift, raw_value(attr.path_mtu) + kMtuCodeToShift);
  store(IBV_QP_DEST_QPN, connection.dest_qp, attr.dest_qp_num & wire::kQpNumberMask);
  store(IBV_QP_TIMEOUT, connection.timeout, attr.timeout);
  store(IBV_QP_RETRY_CNT, connection.retry_count, attr.retry_cnt);
  store(IBV_QP_RNR_RETRY, connection.rnr_retry, attr.rnr_retry);
  store(IBV_QP_MIN_RNR_TIMER, connection.min_rnr_timer, attr.min_rnr_timer);
  store(IBV_QP_MAX_QP_RD_ATOMIC, connection.max_reads_out, attr.max_rd_atomic);
  store(IBV_QP_MAX_DEST_RD_ATOMIC, connection.max_reads_in, attr.max_dest_rd_atomic);
}

ibv_qp_attr load_attributes(const transport::Connection& connection) {
  return {.qp_state = connection.state,
          .cur_qp_state = connection.state,
          .path_mtu = static_cast<ibv_mtu>(connection.mtu_shift - kMtuCodeToShift),
          .qkey = connection.qkey,
          .dest_qp_num = connection.dest_qp,
          .qp_access_flags = connection.access,
          .max_rd_atomic = connection.max_reads_out,
          .max_dest_rd_atomic = connection.max_reads_in,
          .min_rnr_timer = connection.min_rnr_timer,
          .port_num = connection.state == IBV_QPS_RESET ? std::uint8_t{0} : std::uint8_t{1},
          .timeout = connection.timeout,
          .retry_cnt = connection.retry_count,
          .rnr_retry = connection.rnr_retry};
}

}  // namespace verbena::soft
