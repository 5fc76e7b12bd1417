// Slots that no inline function of today's headers calls. Old programs reach the device through the
// first kind; the second kind exists only in newer headers.
#include "abi/slots.h"
#include "abi/undeclared.h"

namespace verbena {
namespace {

// The header has erased these slots' types.
template <class Function>
auto untyped(Function* function) {
  return reinterpret_cast<void* (*)()>(reinterpret_cast<void (*)()>(function));
}

ibv_cq* create_cq_slot(ibv_context* context, int cqe, ibv_comp_channel* channel, int comp_vector) {
  return ibv_create_cq(context, cqe, nullptr, channel, comp_vector);
}

// Tells a driver that an event was read, which ours already know.
void event_read_slot(void* /*event*/) {}

template <class Slots>
void fill_newer_slots(Slots& slots) {
  if constexpr (requires { slots.reg_mr_ex; }) slots.reg_mr_ex = ibv_reg_mr_ex;
  if constexpr (requires { slots.alloc_dmah; }) slots.alloc_dmah = ibv_alloc_dmah;
  if constexpr (requires { slots.dealloc_dmah; }) slots.dealloc_dmah = ibv_dealloc_dmah;
  if constexpr (requires { slots.alloc_buf; }) slots.alloc_buf = ibv_alloc_buf;
  if constexpr (requires { slots.free_buf; }) slots.free_buf = ibv_free_buf;
  if constexpr (requires { slots.dm_export_dmabuf_fd; }) {
    slots.dm_export_dmabuf_fd = ibv_dm_export_dmabuf_fd;
  }
}

}  // namespace

void fill_legacy_slots(verbs_context& slots) {
  fill_newer_slots(slots);
  ibv_context_ops& ops = slots.context.ops;
  ops._compat_query_device = ibv_query_device;
  ops._compat_query_port = ibv_query_port;
  ops._compat_create_cq = untyped(create_cq_slot);
  ops._compat_cq_event = untyped(event_read_slot);
  ops._compat_async_event = untyped(event_read_slot);
  ops._compat_alloc_pd = untyped(ibv_alloc_pd);
  ops._compat_dealloc_pd = untyped(ibv_dealloc_pd);
  ops._compat_reg_mr = untyped(ibv_reg_mr);
  ops._compat_rereg_mr = untyped(ibv_rereg_mr);
  ops._compat_dereg_mr = untyped(ibv_dereg_mr);
  ops._compat_resize_cq = untyped(ibv_resize_cq);
  ops._compat_destroy_cq = untyped(ibv_destroy_cq);
  ops._compat_create_srq = untyped(ibv_create_srq);
  ops._compat_modify_srq = untyped(ibv_modify_srq);
  ops._compat_query_srq = untyped(ibv_query_srq);
  ops._compat_destroy_srq = untyped(ibv_destroy_srq);
  ops._compat_create_qp = untyped(ibv_create_qp);
  ops._compat_query_qp = untyped(ibv_query_qp);
  ops._compat_modify_qp = untyped(ibv_modify_qp);
  ops._compat_destroy_qp = untyped(ibv_destroy_qp);
  ops._compat_create_ah = untyped(ibv_create_ah);
  ops._compat_destroy_ah = untyped(ibv_destroy_ah);
  ops._compat_attach_mcast = untyped(ibv_attach_mcast);
  ops._compat_detach_mcast = untyped(ibv_detach_mcast);
}

}  // namespace verbena
