// Commands on completion channels, CQs and QPs.
#include "harness/event_file.h"
#include "harness/kernel.h"

namespace verbena::model {
namespace {

// A legacy request to create a queue is the start of the extended one, after a response address.
template <class Extended>
Extended creation_request(const Call& call) {
  if (!call.is_extended) return DriverData{call.core.input.subspan(8)}.request<Extended>();
  const auto unknown = call.core.input.subspan(std::min(call.core.input.size(), sizeof(Extended)));
  if (std::ranges::any_of(unknown, [](std::byte byte) { return byte != std::byte{0}; })) {
    throw Refusal{EOPNOTSUPP};
  }
  const auto request = call.core.request<Extended>();
  if (request.comp_mask != 0 || request.reserved != 0) throw Refusal{EINVAL};
  return request;
}

void store_attributes(Qp& qp, const ib_uverbs_modify_qp& change) {
  using Change = ib_uverbs_modify_qp;
  const auto store = [&](int bit, auto field) {
    if (change.attr_mask & bit) qp.attributes.*field = change.*field;
  };
  store(IBV_QP_ACCESS_FLAGS, &Change::qp_access_flags);
  store(IBV_QP_PKEY_INDEX, &Change::pkey_index);
  store(IBV_QP_PORT, &Change::port_num);
  store(IBV_QP_QKEY, &Change::qkey);
  store(IBV_QP_AV, &Change::dest);
  store(IBV_QP_PATH_MTU, &Change::path_mtu);
  store(IBV_QP_TIMEOUT, &Change::timeout);
  store(IBV_QP_RETRY_CNT, &Change::retry_cnt);
  store(IBV_QP_RNR_RETRY, &Change::rnr_retry);
  store(IBV_QP_RQ_PSN, &Change::rq_psn);
  store(IBV_QP_MAX_QP_RD_ATOMIC, &Change::max_rd_atomic);
  store(IBV_QP_MIN_RNR_TIMER, &Change::min_rnr_timer);
  store(IBV_QP_SQ_PSN, &Change::sq_psn);
  store(IBV_QP_MAX_DEST_RD_ATOMIC, &Change::max_dest_rd_atomic);
  store(IBV_QP_DEST_QPN, &Change::dest_qp_num);
  if (change.attr_mask & IBV_QP_STATE) qp.state = static_cast<ibv_qp_state>(change.qp_state);
}

std::uint32_t async_events_read(const EventSource& source) {
  return source.async_events - source.async_file->withdraw(source.user_handle);
}

}  // namespace

void Kernel::create_channel(const Call& call) {
  const auto channel = std::make_shared<EventFile>(sizeof(ib_uverbs_comp_event_desc));
  call.core.reply(channel->open_for_program());
  channels_.add(call.file, channel);
}

void Kernel::create_cq(const Call& call) {
  const auto request = creation_request<ib_uverbs_ex_create_cq>(call);
  if (request.comp_vector != 0) throw Refusal{EINVAL};
  if (request.flags != 0) throw Refusal{EOPNOTSUPP};
  Cq made{{0, request.user_handle, contexts_.at(call.file)}, request.cqe};
  if (request.comp_channel >= 0) {
    for (const auto& [handle, channel] : channels_.entries) {
      if (channel.object->is_behind(request.comp_channel)) made.channel = channel.object;
    }
    if (!made.channel) throw Refusal{EBADF};
  }

  auto [handle, cq] = cqs_.add(call.file, std::move(made));
  cq.handle = handle;
  try {
    adapter_->create_cq(cq, call.driver);
  } catch (const Refusal&) {
    cqs_.entries.erase(handle);
    throw;
  }
  const std::uint32_t response[] = {handle, cq.entries, 0, sizeof(ib_uverbs_ex_create_cq_resp)};
  call.core.reply(response);
}

void Kernel::destroy_cq(const Call& call) {
  const std::uint32_t handle = call.core.request<ib_uverbs_destroy_cq>().cq_handle;
  Cq& cq = cqs_.at(call.file, handle);
  if (qps_.any([&](const Qp& qp) { return qp.send_cq == &cq || qp.receive_cq == &cq; })) {
    throw Refusal{EBUSY};
  }
  adapter_->destroy_cq(cq);
  const std::uint32_t unread = cq.channel ? cq.channel->withdraw(cq.user_handle) : 0;
  call.core.reply(ib_uverbs_destroy_cq_resp{cq.completion_events - unread, async_events_read(cq)});
  cqs_.entries.erase(handle);
}

void Kernel::create_qp(const Call& call) {
  const auto request = creation_request<ib_uverbs_ex_create_qp>(call);
  pds_.at(call.file, request.pd_handle);
  if (request.is_srq != 0) throw Refusal{EINVAL};
  if (request.create_flags != 0) throw Refusal{EOPNOTSUPP};
  Qp made{{0, request.user_handle, contexts_.at(call.file)}};
  made.pd = request.pd_handle;
  made.type = static_cast<ibv_qp_type>(request.qp_type);
  made.send_cq = &cqs_.at(call.file, request.send_cq_handle);
  made.receive_cq = &cqs_.at(call.file, request.recv_cq_handle);
  made.capacity = {request.max_send_wr, request.max_recv_wr, request.max_send_sge,
                   request.max_recv_sge, request.max_inline_data};
  made.signals_all = request.sq_sig_all != 0;

  auto [handle, qp] = qps_.add(call.file, std::move(made));
  qp.handle = handle;
  try {
    adapter_->create_qp(qp, call.driver);
  } catch (const Refusal&) {
    qps_.entries.erase(handle);
    throw;
  }
  const struct {
    std::uint32_t handle, number;
    ibv_qp_cap capacity;
    std::uint32_t reserved, comp_mask, response_length;
  } response{handle, qp.number, qp.capacity, 0, 0, sizeof(ib_uverbs_ex_create_qp_resp)};
  call.core.reply(response);
}

void Kernel::query_qp(const Call& call) {
  const Qp& qp = qps_.at(call.file, call.core.request<ib_uverbs_query_qp>().qp_handle);
  const ib_uverbs_modify_qp& set = qp.attributes;
  call.core.reply(ib_uverbs_query_qp_resp{.dest = set.dest,
                                          .max_send_wr = qp.capacity.max_send_wr,
                                          .max_recv_wr = qp.capacity.max_recv_wr,
                                          .max_send_sge = qp.capacity.max_send_sge,
                                          .max_recv_sge = qp.capacity.max_recv_sge,
                                          .max_inline_data = qp.capacity.max_inline_data,
                                          .qkey = set.qkey,
                                          .rq_psn = set.rq_psn,
                                          .sq_psn = set.sq_psn,
                                          .dest_qp_num = set.dest_qp_num,
                                          .qp_access_flags = set.qp_access_flags,
                                          .pkey_index = set.pkey_index,
                                          .qp_state = static_cast<std::uint8_t>(qp.state),
                                          .cur_qp_state = static_cast<std::uint8_t>(qp.state),
                                          .path_mtu = set.path_mtu,
                                          .max_rd_atomic = set.max_rd_atomic,
                                          .max_dest_rd_atomic = set.max_dest_rd_atomic,
                                          .min_rnr_timer = set.min_rnr_timer,
                                          .port_num = set.port_num,
                                          .timeout = set.timeout,
                                          .retry_cnt = set.retry_cnt,
                                          .rnr_retry = set.rnr_retry,
                                          .sq_sig_all = static_cast<std::uint8_t>(qp.signals_all)});
}

void Kernel::modify_qp(const Call& call) {
  const auto change = call.core.request<ib_uverbs_modify_qp>();
  Qp& qp = qps_.at(call.file, change.qp_handle);
  if ((change.attr_mask & IBV_QP_PORT) && change.port_num != 1) throw Refusal{EINVAL};
  if ((change.attr_mask & IBV_QP_STATE) && change.qp_state > IBV_QPS_ERR) throw Refusal{EINVAL};
  adapter_->modify_qp(qp, change, call.driver);
  store_attributes(qp, change);
  call.core.reply(ib_uverbs_ex_modify_qp_resp{0, sizeof(ib_uverbs_ex_modify_qp_resp)});
}

void Kernel::destroy_qp(const Call& call) {
  const std::uint32_t handle = call.core.request<ib_uverbs_destroy_qp>().qp_handle;
  Qp& qp = qps_.at(call.file, handle);
  adapter_->destroy_qp(qp);
  call.core.reply(async_events_read(qp));
  qps_.entries.erase(handle);
}

Qp& Kernel::qp_numbered(std::uint32_t number) {
  for (auto& [handle, entry] : qps_.entries) {
    if (entry.object.number == number) return entry.object;
  }
  violation("there is no QP " + std::to_string(number));
}

}  // namespace verbena::model
