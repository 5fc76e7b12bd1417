// The exported functions that need no device.
#include <infiniband/verbenadv.h>

#include "abi/boundary.h"
#include "core/descriptions.h"
#include "core/kernel_records.h"
#include "core/rates.h"
#include "core/sysfs.h"

namespace verbena {
namespace {

template <class To, class From>
void copy_record_boundary(const char* verb, To* dst, const From* src) {
  errno_boundary(verb, [&]() -> Result<void> {
    VERBENA_NEED(dst);
    VERBENA_NEED(src);
    copy_record(*dst, *src);
    return {};
  });
}

}  // namespace

VERBENA_EXPORT const char* verbenadv_last_error() { return last_error(); }

VERBENA_EXPORT int ibv_rate_to_mult(ibv_rate rate) { return rate_to_multiple(raw_value(rate)); }
VERBENA_EXPORT int ibv_rate_to_mbps(ibv_rate rate) { return rate_to_mbps(raw_value(rate)); }
VERBENA_EXPORT ibv_rate mult_to_ibv_rate(int mult) {
  return static_cast<ibv_rate>(rate_from_multiple(mult));
}
VERBENA_EXPORT ibv_rate mbps_to_ibv_rate(int mbps) {
  return static_cast<ibv_rate>(rate_from_mbps(mbps));
}

VERBENA_EXPORT const char* ibv_node_type_str(ibv_node_type node_type) {
  return describe_node_type(raw_value(node_type));
}
VERBENA_EXPORT const char* ibv_port_state_str(ibv_port_state port_state) {
  return describe_port_state(raw_value(port_state));
}
VERBENA_EXPORT const char* ibv_event_type_str(ibv_event_type event) {
  return describe_event_type(raw_value(event));
}
VERBENA_EXPORT const char* ibv_wc_status_str(ibv_wc_status status) {
  return describe_status(raw_value(status));
}
VERBENA_EXPORT const char* ibv_wr_opcode_str(ibv_wr_opcode opcode) {
  return describe_opcode(raw_value(opcode));
}

VERBENA_EXPORT void ibv_copy_ah_attr_from_kern(ibv_ah_attr* dst, ib_uverbs_ah_attr* src) {
  copy_record_boundary(__func__, dst, src);
}
VERBENA_EXPORT void ibv_copy_qp_attr_from_kern(ibv_qp_attr* dst, ib_uverbs_qp_attr* src) {
  copy_record_boundary(__func__, dst, src);
}
VERBENA_EXPORT void ibv_copy_path_rec_from_kern(ibv_sa_path_rec* dst, ib_user_path_rec* src) {
  copy_record_boundary(__func__, dst, src);
}
VERBENA_EXPORT void ibv_copy_path_rec_to_kern(ib_user_path_rec* dst, ibv_sa_path_rec* src) {
  copy_record_boundary(__func__, dst, src);
}

VERBENA_EXPORT const char* ibv_get_sysfs_path() { return sysfs_root(); }

VERBENA_EXPORT int ibv_read_sysfs_file(const char* dir, const char* file, char* buf,
                                       std::size_t size) {
  int length = -1;
  errno_boundary(__func__, [&]() -> Result<void> {
    VERBENA_NEED(dir);
    VERBENA_NEED(file);
    VERBENA_NEED(buf);
    return store(&length, read_sysfs_file(dir, file, {buf, size}));
  });
  return length;
}

}  // namespace verbena
