// Creating, changing and querying a queue pair.
#include <algorithm>
#include <cstring>

#include "core/arguments.h"
#include "core/qp_rules.h"
#include "providers/uverbs/kernel_queues.h"

namespace verbena::uverbs {
namespace {

// The attributes that the legacy MODIFY_QP can carry.
constexpr int kLegacyAttributes = (IBV_QP_DEST_QPN << 1) - 1;

ib_uverbs_qp_dest to_destination(const ibv_ah_attr& attr) {
  ib_uverbs_qp_dest destination{.flow_label = attr.grh.flow_label,
                                .dlid = attr.dlid,
                                .sgid_index = attr.grh.sgid_index,
                                .hop_limit = attr.grh.hop_limit,
                                .traffic_class = attr.grh.traffic_class,
                                .sl = attr.sl,
                                .src_path_bits = attr.src_path_bits,
                                .static_rate = attr.static_rate,
                                .is_global = attr.is_global,
                                .port_num = attr.port_num};
  std::ranges::copy(attr.grh.dgid.raw, destination.dgid);
  return destination;
}

ibv_ah_attr to_address(const ib_uverbs_qp_dest& from) {
  ibv_ah_attr attr{
      .grh = {{}, from.flow_label, from.sgid_index, from.hop_limit, from.traffic_class},
      .dlid = from.dlid,
      .sl = from.sl,
      .src_path_bits = from.src_path_bits,
      .static_rate = from.static_rate,
      .is_global = from.is_global,
      .port_num = from.port_num};
  std::ranges::copy(from.dgid, attr.grh.dgid.raw);
  return attr;
}

// Programs leave the fields outside the mask uninitialised, and some drivers read them anyway.
ib_uverbs_ex_modify_qp to_request(const ibv_qp_attr& attr, int mask) {
  ib_uverbs_ex_modify_qp request{};
  ib_uverbs_modify_qp& to = request.base;
  const auto has = [&](int field) { return (mask & field) != 0; };
  // Saturating, so that a value which is too large stays wrong.
  const auto byte = [](const auto& field) {
    return static_cast<std::uint8_t>(std::min(raw_value(field), 255U));
  };
  to.attr_mask = mask;
  if (has(IBV_QP_STATE)) to.qp_state = byte(attr.qp_state);
  if (has(IBV_QP_CUR_STATE)) to.cur_qp_state = byte(attr.cur_qp_state);
  if (has(IBV_QP_EN_SQD_ASYNC_NOTIFY)) to.en_sqd_async_notify = attr.en_sqd_async_notify;
  if (has(IBV_QP_ACCESS_FLAGS)) to.qp_access_flags = attr.qp_access_flags;
  if (has(IBV_QP_PKEY_INDEX)) to.pkey_index = attr.pkey_index;
  if (has(IBV_QP_PORT)) to.port_num = attr.port_num;
  if (has(IBV_QP_QKEY)) to.qkey = attr.qkey;
  if (has(IBV_QP_AV)) to.dest = to_destination(attr.ah_attr);
  if (has(IBV_QP_PATH_MTU)) to.path_mtu = byte(attr.path_mtu);
  if (has(IBV_QP_TIMEOUT)) to.timeout = attr.timeout;
  if (has(IBV_QP_RETRY_CNT)) to.retry_cnt = attr.retry_cnt;
  if (has(IBV_QP_RNR_RETRY)) to.rnr_retry = attr.rnr_retry;
  if (has(IBV_QP_RQ_PSN)) to.rq_psn = attr.rq_psn;
  if (has(IBV_QP_MAX_QP_RD_ATOMIC)) to.max_rd_atomic = attr.max_rd_atomic;
  if (has(IBV_QP_MIN_RNR_TIMER)) to.min_rnr_timer = attr.min_rnr_timer;
  if (has(IBV_QP_SQ_PSN)) to.sq_psn = attr.sq_psn;
  if (has(IBV_QP_MAX_DEST_RD_ATOMIC)) to.max_dest_rd_atomic = attr.max_dest_rd_atomic;
  if (has(IBV_QP_PATH_MIG_STATE)) to.path_mig_state = byte(attr.path_mig_state);
  if (has(IBV_QP_DEST_QPN)) to.dest_qp_num = attr.dest_qp_num;
  if (has(IBV_QP_RATE_LIMIT)) request.rate_limit = attr.rate_limit;
  if (has(IBV_QP_ALT_PATH)) {
    to.alt_dest = to_destination(attr.alt_ah_attr);
    to.alt_pkey_index = attr.alt_pkey_index;
    to.alt_port_num = attr.alt_port_num;
    to.alt_timeout = attr.alt_timeout;
  }
  return request;
}

// The legacy request is a response address and then the start of the extended one.
ib_uverbs_create_qp to_legacy(const ib_uverbs_ex_create_qp& extended) {
  ib_uverbs_create_qp legacy{};
  constexpr std::size_t kShared = offsetof(ib_uverbs_ex_create_qp, comp_mask);
  static_assert(sizeof legacy == sizeof legacy.response + kShared);
  std::memcpy(reinterpret_cast<std::byte*>(&legacy) + sizeof legacy.response, &extended, kShared);
  return legacy;
}

template <class Request>
Result<void> change_membership(const KernelQueuePair& queue_pair, Command<Request> command,
                               const ibv_gid& group, std::uint16_t lid) {
  VERBENA_TRY(queue_pair.kernel_handle().check_ours());
  Request request{.qp_handle = queue_pair.kernel_handle().number(), .mlid = lid};
  std::ranges::copy(group.raw, request.gid);
  return queue_pair.node().call(command, request);
}

}  // namespace

Result<CreatedQp> KernelContext::create_qp(ibv_qp_init_attr_ex& attr, Payload payload) {
  if (attr.qp_type == IBV_QPT_XRC_SEND || attr.qp_type == IBV_QPT_XRC_RECV) return lacks("XRC");
  // The other flags are for raw packets or privileged users.
  VERBENA_TRY(check_known_bits(attr.create_flags, IBV_QP_CREATE_BLOCK_SELF_MCAST_LB, "create_flags",
                               EOPNOTSUPP));
  const ib_uverbs_ex_create_qp request{
      .user_handle = events_.new_token(),
      .pd_handle = attr.pd->handle,
      .send_cq_handle = attr.send_cq->handle,
      .recv_cq_handle = attr.recv_cq->handle,
      .srq_handle = attr.srq != nullptr ? attr.srq->handle : 0,
      .max_send_wr = attr.cap.max_send_wr,
      .max_recv_wr = attr.cap.max_recv_wr,
      .max_send_sge = attr.cap.max_send_sge,
      .max_recv_sge = attr.cap.max_recv_sge,
      .max_inline_data = attr.cap.max_inline_data,
      .sq_sig_all = static_cast<std::uint8_t>(attr.sq_sig_all != 0),
      .qp_type = static_cast<std::uint8_t>(attr.qp_type),
      .is_srq = static_cast<std::uint8_t>(attr.srq != nullptr),
      .create_flags = attr.create_flags};
  ib_uverbs_ex_create_qp_resp response{};
  Result<void> sent = node_.call(kCreateQpEx, request, response, payload);
  if (is_unknown_command(sent) && request.create_flags == 0) {
    sent = node_.call(kCreateQp, to_legacy(request), response.base, payload);
  }
  if (!sent) return pass_on(sent);
  const ib_uverbs_create_qp_resp& granted = response.base;
  attr.cap = {granted.max_send_wr, granted.max_recv_wr, granted.max_send_sge, granted.max_recv_sge,
              granted.max_inline_data};
  return CreatedQp{{*this, Kind::kQueuePair, granted.qp_handle, request.user_handle}, granted.qpn};
}

KernelQueuePair::KernelQueuePair(KernelContext& owner, const ibv_qp_init_attr_ex& attr,
                                 CreatedQp created)
    : InKernel(std::move(created.handle), owner, attr) {
  set_qp_number(created.qp_number);
}

Result<void> KernelQueuePair::check_rules(const ibv_qp_attr& attr, int mask) {
  // Whether a rate limit is allowed is for the driver to say.
  const int judged = mask & ~IBV_QP_RATE_LIMIT;
  Result<int> allowed = check_transition(type(), qp_base.state, attr, judged);
  if (!allowed) {
    // The device changes the state by itself after an error.
    const Result<ibv_qp_attr> present = read_attributes(IBV_QP_STATE);
    if (present) allowed = check_transition(type(), present->qp_state, attr, judged);
    if (!allowed) return pass_on(allowed);
  }
  return check_attribute_values(owner(), attr, mask);
}

Result<void> KernelQueuePair::apply(const ibv_qp_attr& attr, int mask) {
  if (owner().device().transport_type != IBV_TRANSPORT_IWARP) VERBENA_TRY(check_rules(attr, mask));
  return modify_in_kernel(attr, mask);
}

Result<void> KernelQueuePair::modify_in_kernel(const ibv_qp_attr& attr, int mask, Payload payload) {
  VERBENA_TRY(kernel_handle().check_ours());
  ib_uverbs_ex_modify_qp request = to_request(attr, mask);
  request.base.qp_handle = kernel_handle().number();
  ib_uverbs_ex_modify_qp_resp response{};
  Result<void> sent = node().call(kModifyQpEx, request, response, payload);
  if (!is_unknown_command(sent) || (mask & ~kLegacyAttributes) != 0) return sent;
  // The legacy command has no response, so the driver's part of one is left as zeros.
  std::ranges::fill(payload.response, std::byte{0});
  return node().call(kModifyQp, request.base, {.request = payload.request});
}

Result<ibv_qp_attr> KernelQueuePair::read_attributes(int mask) {
  ib_uverbs_query_qp_resp from{};
  VERBENA_TRY(node().call(kQueryQp,
                          {.qp_handle = kernel_handle().number(),
                           .attr_mask = static_cast<std::uint32_t>(mask & kLegacyAttributes)},
                          from));
  return ibv_qp_attr{.qp_state = static_cast<ibv_qp_state>(from.qp_state & 7),
                     .cur_qp_state = static_cast<ibv_qp_state>(from.cur_qp_state & 7),
                     .path_mtu = static_cast<ibv_mtu>(from.path_mtu & 7),
                     .path_mig_state = static_cast<ibv_mig_state>(from.path_mig_state & 3),
                     .qkey = from.qkey,
                     .rq_psn = from.rq_psn,
                     .sq_psn = from.sq_psn,
                     .dest_qp_num = from.dest_qp_num,
                     .qp_access_flags = from.qp_access_flags,
                     .ah_attr = to_address(from.dest),
                     .alt_ah_attr = to_address(from.alt_dest),
                     .pkey_index = from.pkey_index,
                     .alt_pkey_index = from.alt_pkey_index,
                     .sq_draining = from.sq_draining,
                     .max_rd_atomic = from.max_rd_atomic,
                     .max_dest_rd_atomic = from.max_dest_rd_atomic,
                     .min_rnr_timer = from.min_rnr_timer,
                     .port_num = from.port_num,
                     .timeout = from.timeout,
                     .retry_cnt = from.retry_cnt,
                     .rnr_retry = from.rnr_retry,
                     .alt_port_num = from.alt_port_num,
                     .alt_timeout = from.alt_timeout};
}

Result<void> KernelQueuePair::join_group(const ibv_gid& group, std::uint16_t lid) {
  return change_membership(*this, kAttachGroup, group, lid);
}

Result<void> KernelQueuePair::leave_group(const ibv_gid& group, std::uint16_t lid) {
  return change_membership(*this, kDetachGroup, group, lid);
}

}  // namespace verbena::uverbs
