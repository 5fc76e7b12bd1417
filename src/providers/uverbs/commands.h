// The kernel's commands, each with the types of its request and response.
#pragma once

#include <rdma/ib_user_verbs.h>

#include <cstdint>

namespace verbena::uverbs {

struct NoResponse {};

template <class Request, class Response = NoResponse>
struct Command {
  std::uint32_t code;
  const char* name;
};

inline constexpr std::uint32_t kExtended = IB_USER_VERBS_CMD_FLAG_EXTENDED;

// NOLINTBEGIN(*-macro-parentheses)
#define VERBENA_COMMAND(constant, NAME, ...) \
  inline constexpr Command<__VA_ARGS__> constant { IB_USER_VERBS_CMD_##NAME, #NAME }
#define VERBENA_EXTENDED(constant, NAME, ...) \
  inline constexpr Command<__VA_ARGS__> constant { kExtended | IB_USER_VERBS_EX_CMD_##NAME, #NAME }
// NOLINTEND(*-macro-parentheses)

// clang-format off
VERBENA_COMMAND(kGetContext, GET_CONTEXT, ib_uverbs_get_context, ib_uverbs_get_context_resp);
VERBENA_COMMAND(kQueryDevice, QUERY_DEVICE, ib_uverbs_query_device, ib_uverbs_query_device_resp);
VERBENA_COMMAND(kQueryPort, QUERY_PORT, ib_uverbs_query_port, ib_uverbs_query_port_resp);
VERBENA_COMMAND(kAllocPd, ALLOC_PD, ib_uverbs_alloc_pd, ib_uverbs_alloc_pd_resp);
VERBENA_COMMAND(kDeallocPd, DEALLOC_PD, ib_uverbs_dealloc_pd);
VERBENA_COMMAND(kCreateAh, CREATE_AH, ib_uverbs_create_ah, ib_uverbs_create_ah_resp);
VERBENA_COMMAND(kDestroyAh, DESTROY_AH, ib_uverbs_destroy_ah);
VERBENA_COMMAND(kRegMr, REG_MR, ib_uverbs_reg_mr, ib_uverbs_reg_mr_resp);
VERBENA_COMMAND(kReregMr, REREG_MR, ib_uverbs_rereg_mr, ib_uverbs_rereg_mr_resp);
VERBENA_COMMAND(kDeregMr, DEREG_MR, ib_uverbs_dereg_mr);
VERBENA_COMMAND(kAllocMw, ALLOC_MW, ib_uverbs_alloc_mw, ib_uverbs_alloc_mw_resp);
VERBENA_COMMAND(kDeallocMw, DEALLOC_MW, ib_uverbs_dealloc_mw);
VERBENA_COMMAND(kCreateChannel, CREATE_COMP_CHANNEL,
                ib_uverbs_create_comp_channel, ib_uverbs_create_comp_channel_resp);
VERBENA_COMMAND(kCreateCq, CREATE_CQ, ib_uverbs_create_cq, ib_uverbs_create_cq_resp);
VERBENA_COMMAND(kResizeCq, RESIZE_CQ, ib_uverbs_resize_cq, ib_uverbs_resize_cq_resp);
VERBENA_COMMAND(kDestroyCq, DESTROY_CQ, ib_uverbs_destroy_cq, ib_uverbs_destroy_cq_resp);
VERBENA_COMMAND(kArmCq, REQ_NOTIFY_CQ, ib_uverbs_req_notify_cq);
VERBENA_COMMAND(kCreateQp, CREATE_QP, ib_uverbs_create_qp, ib_uverbs_create_qp_resp);
VERBENA_COMMAND(kQueryQp, QUERY_QP, ib_uverbs_query_qp, ib_uverbs_query_qp_resp);
VERBENA_COMMAND(kModifyQp, MODIFY_QP, ib_uverbs_modify_qp);
VERBENA_COMMAND(kDestroyQp, DESTROY_QP, ib_uverbs_destroy_qp, ib_uverbs_destroy_qp_resp);
VERBENA_COMMAND(kPostSend, POST_SEND, ib_uverbs_post_send, ib_uverbs_post_send_resp);
VERBENA_COMMAND(kAttachGroup, ATTACH_MCAST, ib_uverbs_attach_mcast);
VERBENA_COMMAND(kDetachGroup, DETACH_MCAST, ib_uverbs_detach_mcast);
VERBENA_COMMAND(kCreateSrq, CREATE_SRQ, ib_uverbs_create_srq, ib_uverbs_create_srq_resp);
VERBENA_COMMAND(kModifySrq, MODIFY_SRQ, ib_uverbs_modify_srq);
VERBENA_COMMAND(kQuerySrq, QUERY_SRQ, ib_uverbs_query_srq, ib_uverbs_query_srq_resp);
VERBENA_COMMAND(kDestroySrq, DESTROY_SRQ, ib_uverbs_destroy_srq, ib_uverbs_destroy_srq_resp);

VERBENA_EXTENDED(kQueryDeviceEx, QUERY_DEVICE,
                 ib_uverbs_ex_query_device, ib_uverbs_ex_query_device_resp);
VERBENA_EXTENDED(kCreateCqEx, CREATE_CQ, ib_uverbs_ex_create_cq, ib_uverbs_ex_create_cq_resp);
VERBENA_EXTENDED(kCreateQpEx, CREATE_QP, ib_uverbs_ex_create_qp, ib_uverbs_ex_create_qp_resp);
VERBENA_EXTENDED(kModifyQpEx, MODIFY_QP, ib_uverbs_ex_modify_qp, ib_uverbs_ex_modify_qp_resp);
// clang-format on

#undef VERBENA_COMMAND
#undef VERBENA_EXTENDED

}  // namespace verbena::uverbs
