// The verbs that have no meaning here. Each fails with EOPNOTSUPP and says why.
#include "abi/boundary.h"
#include "abi/slots.h"
#include "abi/undeclared.h"

namespace verbena {
namespace {

constexpr const char* kNoFlows = "flow steering needs raw Ethernet traffic, which Verbena lacks";
constexpr const char* kNoFlowCounters = "these counters count steered flows, which Verbena lacks";
constexpr const char* kNoWorkQueues =
    "work queues spread raw Ethernet traffic, which Verbena lacks; use a QP or an SRQ";
constexpr const char* kNoTagMatching = "Verbena has no tag matching offload; use a plain SRQ";
constexpr const char* kNoModeration = "Verbena has no interrupts to moderate";
constexpr const char* kNoPacing = "Verbena does not pace packets";
constexpr const char* kNoDmaBuf = "Verbena has no dma-buf support; register ordinary memory";
constexpr const char* kNoDmaHandles = "DMA handles steer PCIe writes, and Verbena makes none";
constexpr const char* kNoImport =
    "Verbena's objects live in the process that made them, and cannot be imported";
constexpr const char* kNoEce = "Verbena has no vendor options for connections to negotiate";
constexpr const char* kNoCompletionCounters = "Verbena has no completion counters; use a CQ";

// Converts to what any refused verb returns: the code, or NULL.
struct Refused {
  // NOLINTBEGIN(google-explicit-constructor)
  operator int() const { return EOPNOTSUPP; }
  template <class T>
  operator T*() const {
    return nullptr;
  }
  // NOLINTEND(google-explicit-constructor)
};

Refused refused(const char* verb, const char* reason, Voice voice = Voice::kNow) {
  errno_boundary(
      verb, [&]() -> Result<void> { return with_voice(voice, fail(EOPNOTSUPP, "{}", reason)); });
  return {};
}

template <class Slot>
struct SlotTraits;
template <class Value, class... Arguments>
struct SlotTraits<Value (*)(Arguments...)> {
  using Returned = Value;
};

int post_srq_ops_slot(ibv_srq* /*srq*/, ibv_ops_wr* op, ibv_ops_wr** bad_op) {
  if (bad_op != nullptr) *bad_op = op;
  return refused("ibv_post_srq_ops", kNoTagMatching);
}

}  // namespace

#define VERBENA_REFUSE_SLOT(slot, verb, reason)                            \
  slots.slot = [](auto...) -> SlotTraits<decltype(slots.slot)>::Returned { \
    return refused(verb, reason);                                          \
  }

void fill_unsupported_slots(verbs_context& slots) {
  VERBENA_REFUSE_SLOT(ibv_create_flow, "ibv_create_flow", kNoFlows);
  VERBENA_REFUSE_SLOT(ibv_destroy_flow, "ibv_destroy_flow", kNoFlows);
  VERBENA_REFUSE_SLOT(create_flow_action_esp, "ibv_create_flow_action_esp", kNoFlows);
  VERBENA_REFUSE_SLOT(modify_flow_action_esp, "ibv_modify_flow_action_esp", kNoFlows);
  VERBENA_REFUSE_SLOT(destroy_flow_action, "ibv_destroy_flow_action", kNoFlows);
  VERBENA_REFUSE_SLOT(create_counters, "ibv_create_counters", kNoFlowCounters);
  VERBENA_REFUSE_SLOT(attach_counters_point_flow, "ibv_attach_counters_point_flow",
                      kNoFlowCounters);
  VERBENA_REFUSE_SLOT(read_counters, "ibv_read_counters", kNoFlowCounters);
  VERBENA_REFUSE_SLOT(destroy_counters, "ibv_destroy_counters", kNoFlowCounters);
  VERBENA_REFUSE_SLOT(create_wq, "ibv_create_wq", kNoWorkQueues);
  VERBENA_REFUSE_SLOT(modify_wq, "ibv_modify_wq", kNoWorkQueues);
  VERBENA_REFUSE_SLOT(destroy_wq, "ibv_destroy_wq", kNoWorkQueues);
  VERBENA_REFUSE_SLOT(create_rwq_ind_table, "ibv_create_rwq_ind_table", kNoWorkQueues);
  VERBENA_REFUSE_SLOT(destroy_rwq_ind_table, "ibv_destroy_rwq_ind_table", kNoWorkQueues);
  VERBENA_REFUSE_SLOT(modify_cq, "ibv_modify_cq", kNoModeration);
  VERBENA_REFUSE_SLOT(modify_qp_rate_limit, "ibv_modify_qp_rate_limit", kNoPacing);
  slots.post_srq_ops = post_srq_ops_slot;
}

#undef VERBENA_REFUSE_SLOT

// Programs pass a descriptor of -1 to learn whether dma-buf works.
VERBENA_EXPORT ibv_mr* ibv_reg_dmabuf_mr(ibv_pd*, std::uint64_t, std::size_t, std::uint64_t, int fd,
                                         int) {
  return refused(__func__, kNoDmaBuf, fd < 0 ? Voice::kNever : Voice::kNow);
}
VERBENA_EXPORT int ibv_dm_export_dmabuf_fd(ibv_dm*) {
  return minus_one_if(refused(__func__, kNoDmaBuf));
}
VERBENA_EXPORT int ibv_export_buf_dmabuf_fd(ibv_buf*) {
  return minus_one_if(refused(__func__, kNoDmaBuf));
}

VERBENA_EXPORT ibv_dmah* ibv_alloc_dmah(ibv_context*, ibv_dmah_init_attr*) {
  return refused(__func__, kNoDmaHandles);
}
VERBENA_EXPORT int ibv_dealloc_dmah(ibv_dmah*) { return refused(__func__, kNoDmaHandles); }

VERBENA_EXPORT ibv_context* ibv_import_device(int) { return refused(__func__, kNoImport); }
VERBENA_EXPORT ibv_pd* ibv_import_pd(ibv_context*, std::uint32_t) {
  return refused(__func__, kNoImport);
}
VERBENA_EXPORT ibv_mr* ibv_import_mr(ibv_pd*, std::uint32_t) {
  return refused(__func__, kNoImport);
}
VERBENA_EXPORT ibv_dm* ibv_import_dm(ibv_context*, std::uint32_t) {
  return refused(__func__, kNoImport);
}
VERBENA_EXPORT void ibv_unimport_pd(ibv_pd*) { refused(__func__, kNoImport); }
VERBENA_EXPORT void ibv_unimport_mr(ibv_mr*) { refused(__func__, kNoImport); }
VERBENA_EXPORT void ibv_unimport_dm(ibv_dm*) { refused(__func__, kNoImport); }

VERBENA_EXPORT int ibv_query_ece(ibv_qp*, ibv_ece*) {
  return refused(__func__, kNoEce, Voice::kNever);
}
VERBENA_EXPORT int ibv_set_ece(ibv_qp*, ibv_ece*) { return refused(__func__, kNoEce); }

VERBENA_EXPORT int _ibv_query_comp_cntr_caps(ibv_context*, ibv_comp_cntr_caps*, std::size_t) {
  return refused("ibv_query_comp_cntr_caps", kNoCompletionCounters, Voice::kNever);
}
VERBENA_EXPORT ibv_comp_cntr* ibv_create_comp_cntr(ibv_context*, ibv_comp_cntr_init_attr*) {
  return refused(__func__, kNoCompletionCounters);
}
VERBENA_EXPORT int ibv_qp_attach_comp_cntr(ibv_qp*, ibv_comp_cntr*, ibv_qp_attach_comp_cntr_attr*) {
  return refused(__func__, kNoCompletionCounters);
}
VERBENA_EXPORT int ibv_destroy_comp_cntr(ibv_comp_cntr*) {
  return refused(__func__, kNoCompletionCounters);
}
VERBENA_EXPORT int ibv_set_comp_cntr(ibv_comp_cntr*, std::uint64_t) {
  return refused(__func__, kNoCompletionCounters);
}
VERBENA_EXPORT int ibv_set_err_comp_cntr(ibv_comp_cntr*, std::uint64_t) {
  return refused(__func__, kNoCompletionCounters);
}
VERBENA_EXPORT int ibv_inc_comp_cntr(ibv_comp_cntr*, std::uint64_t) {
  return refused(__func__, kNoCompletionCounters);
}
VERBENA_EXPORT int ibv_inc_err_comp_cntr(ibv_comp_cntr*, std::uint64_t) {
  return refused(__func__, kNoCompletionCounters);
}
VERBENA_EXPORT int ibv_read_comp_cntr(ibv_comp_cntr*, std::uint64_t*) {
  return refused(__func__, kNoCompletionCounters);
}
VERBENA_EXPORT int ibv_read_err_comp_cntr(ibv_comp_cntr*, std::uint64_t*) {
  return refused(__func__, kNoCompletionCounters);
}

}  // namespace verbena
