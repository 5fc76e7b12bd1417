#include "core/kernel_records.h"

#include <cstring>

namespace verbena {
namespace {

// The two layouts give their fields the same names, but not always the same width.
template <class To, class From>
void copy_field(To& to, const From& from) {
  to = static_cast<To>(from);
}

template <class To, class From>
void copy_path(To& to, const From& from) {
  std::memcpy(&to.sgid, &from.sgid, sizeof to.sgid);
  std::memcpy(&to.dgid, &from.dgid, sizeof to.dgid);
  copy_field(to.slid, from.slid);
  copy_field(to.dlid, from.dlid);
  copy_field(to.pkey, from.pkey);
  copy_field(to.sl, from.sl);
  copy_field(to.flow_label, from.flow_label);
  copy_field(to.traffic_class, from.traffic_class);
  copy_field(to.hop_limit, from.hop_limit);
  copy_field(to.raw_traffic, from.raw_traffic);
  copy_field(to.reversible, from.reversible);
  copy_field(to.numb_path, from.numb_path);
  copy_field(to.preference, from.preference);
  copy_field(to.mtu, from.mtu);
  copy_field(to.mtu_selector, from.mtu_selector);
  copy_field(to.rate, from.rate);
  copy_field(to.rate_selector, from.rate_selector);
  copy_field(to.packet_life_time, from.packet_life_time);
  copy_field(to.packet_life_time_selector, from.packet_life_time_selector);
}

}  // namespace

void copy_record(ibv_ah_attr& to, const ib_uverbs_ah_attr& from) {
  to = {.grh = {.flow_label = from.grh.flow_label,
                .sgid_index = from.grh.sgid_index,
                .hop_limit = from.grh.hop_limit,
                .traffic_class = from.grh.traffic_class},
        .dlid = from.dlid,
        .sl = from.sl,
        .src_path_bits = from.src_path_bits,
        .static_rate = from.static_rate,
        .is_global = from.is_global,
        .port_num = from.port_num};
  std::memcpy(&to.grh.dgid, from.grh.dgid, sizeof to.grh.dgid);
}

void copy_record(ibv_qp_attr& to, const ib_uverbs_qp_attr& from) {
  copy_field(to.cur_qp_state, from.cur_qp_state);
  copy_field(to.qp_access_flags, from.qp_access_flags);
  to.cap = {from.max_send_wr, from.max_recv_wr, from.max_send_sge, from.max_recv_sge,
            from.max_inline_data};
  to.qkey = from.qkey;
  to.dest_qp_num = from.dest_qp_num;
  to.sq_psn = from.sq_psn;
  to.rq_psn = from.rq_psn;
  to.max_rd_atomic = from.max_rd_atomic;
  to.max_dest_rd_atomic = from.max_dest_rd_atomic;
  to.retry_cnt = from.retry_cnt;
  to.rnr_retry = from.rnr_retry;
  to.min_rnr_timer = from.min_rnr_timer;
  to.sq_draining = from.sq_draining;
  to.en_sqd_async_notify = from.en_sqd_async_notify;

  copy_field(to.path_mtu, from.path_mtu);
  copy_field(to.path_mig_state, from.path_mig_state);
  copy_record(to.ah_attr, from.ah_attr);
  to.port_num = from.port_num;
  to.pkey_index = from.pkey_index;
  to.timeout = from.timeout;
  copy_record(to.alt_ah_attr, from.alt_ah_attr);
  to.alt_port_num = from.alt_port_num;
  to.alt_pkey_index = from.alt_pkey_index;
  to.alt_timeout = from.alt_timeout;
}

void copy_record(ibv_sa_path_rec& to, const ib_user_path_rec& from) { copy_path(to, from); }
void copy_record(ib_user_path_rec& to, const ibv_sa_path_rec& from) { copy_path(to, from); }

}  // namespace verbena
