// Completion queues and shared receive queues.
#include "providers/uverbs/kernel_queues.h"

#include "core/names.h"

namespace verbena::uverbs {
namespace {

const char* usual_cause(ibv_wc_status status) {
  switch (status) {
    case IBV_WC_LOC_LEN_ERR:
      return "the message is longer than the receive buffer, or than the port allows";
    case IBV_WC_LOC_QP_OP_ERR:
      return "the device could not carry it out; check its keys, its lengths and the QP's limits";
    case IBV_WC_LOC_PROT_ERR:
      return "a buffer is outside its lkey's region, or that has another PD or too few rights";
    case IBV_WC_WR_FLUSH_ERR:
      return "the QP was in ERR, by request or after an earlier failure";
    case IBV_WC_MW_BIND_ERR:
      return "check the region's IBV_ACCESS_MW_BIND, its range, and the window's state and key";
    case IBV_WC_REM_INV_REQ_ERR:
      return "check the peer's qp_access_flags and receive buffer, and an atomic's alignment";
    case IBV_WC_LOC_ACCESS_ERR:
    case IBV_WC_REM_ACCESS_ERR:
      return "the range is outside its rkey's region, or that has another PD or too few rights";
    case IBV_WC_REM_OP_ERR:
      return "the peer could not complete it; its own completion says why";
    case IBV_WC_RETRY_EXC_ERR:
      return "the peer did not answer; check that its QP is in RTR, and its address, QPN and PSN";
    case IBV_WC_RNR_RETRY_EXC_ERR:
      return "the peer had no receive posted; post earlier, or raise rnr_retry";
    default:
      return "the kernel's log may say more";
  }
}

}  // namespace

std::uint32_t explain_completion(const ibv_wc& completion) {
  const char* cause = usual_cause(completion.status);
  Error error = fail(EIO, "wr_id {:#x} ended in {} (vendor error {:#x}): {}", completion.wr_id,
                     status_name(completion.status), completion.vendor_err, cause)
                    .value();
  error.site = cause;
  if (completion.status == IBV_WC_WR_FLUSH_ERR) error.voice = Voice::kNever;
  const std::uint32_t ticket = explain({Kind::kQueuePair, completion.qp_num}, error);
  // A flush follows from another failure, whose reason is the one worth keeping.
  if (completion.status != IBV_WC_WR_FLUSH_ERR || *last_error() == '\0') recall(ticket);
  return ticket;
}

Result<CreatedCq> KernelContext::create_cq(const ibv_cq_init_attr_ex& attr, Payload payload) {
  const bool ignore_overrun = (attr.flags & IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN) != 0;
  const ib_uverbs_ex_create_cq request{
      .user_handle = events_.new_token(),
      .cqe = attr.cqe,
      .comp_vector = attr.comp_vector,
      .comp_channel = attr.channel != nullptr ? attr.channel->fd : -1,
      .flags = ignore_overrun ? std::uint32_t{IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN} : 0};
  ib_uverbs_ex_create_cq_resp response{};
  Result<void> sent = node_.call(kCreateCqEx, request, response, payload);
  if (is_unknown_command(sent) && request.flags == 0) {
    sent = node_.call(
        kCreateCq, {0, request.user_handle, request.cqe, request.comp_vector, request.comp_channel},
        response.base, payload);
  }
  if (!sent) return pass_on(sent);
  return CreatedCq{{*this, Kind::kCompletionQueue, response.base.cq_handle, request.user_handle},
                   response.base.cqe};
}

KernelCompletionQueue::KernelCompletionQueue(KernelContext& owner, const ibv_cq_init_attr_ex& attr,
                                             CreatedCq created)
    : InKernel(std::move(created.handle), owner, attr) {
  cqe = static_cast<int>(created.entries);
}

Result<void> KernelCompletionQueue::arm(bool solicited_only) {
  return node().call(kArmCq, {kernel_handle().number(), solicited_only ? 1U : 0U});
}

Result<int> KernelCompletionQueue::resize_in_kernel(int entries, Payload payload) {
  VERBENA_TRY(kernel_handle().check_ours());
  ib_uverbs_resize_cq_resp response{};
  VERBENA_TRY(node().call(
      kResizeCq,
      {.cq_handle = kernel_handle().number(), .cqe = static_cast<std::uint32_t>(entries)}, response,
      payload));
  return static_cast<int>(response.cqe);
}

Result<Handle> KernelContext::create_srq(ibv_srq_init_attr_ex& attr, Payload payload) {
  if (attr.srq_type != IBV_SRQT_BASIC) return lacks("XRC");
  const ib_uverbs_create_srq request{.user_handle = events_.new_token(),
                                     .pd_handle = attr.pd->handle,
                                     .max_wr = attr.attr.max_wr,
                                     .max_sge = attr.attr.max_sge};
  ib_uverbs_create_srq_resp response{};
  VERBENA_TRY(node_.call(kCreateSrq, request, response, payload));
  attr.attr.max_wr = response.max_wr;
  attr.attr.max_sge = response.max_sge;
  return Handle(*this, Kind::kSharedReceiveQueue, response.srq_handle, request.user_handle);
}

Result<ibv_srq_attr> KernelSharedReceiveQueue::query() {
  ib_uverbs_query_srq_resp response{};
  VERBENA_TRY(node().call(kQuerySrq, {.srq_handle = kernel_handle().number()}, response));
  return ibv_srq_attr{response.max_wr, response.max_sge, response.srq_limit};
}

Result<void> KernelSharedReceiveQueue::modify_in_kernel(const ibv_srq_attr& attr, int mask,
                                                        Payload payload) {
  VERBENA_TRY(kernel_handle().check_ours());
  return node().call(
      kModifySrq,
      {kernel_handle().number(), static_cast<std::uint32_t>(mask), attr.max_wr, attr.srq_limit},
      payload);
}

}  // namespace verbena::uverbs
