#include "support/endpoint.h"

#include <utility>

#include "support/wait.h"
#include "support/xrc.h"

namespace verbena::test {
namespace {

std::uint64_t usual_send_ops(ibv_qp_type type) {
  constexpr std::uint64_t kDatagram = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
  constexpr std::uint64_t kConnected =
      kDatagram | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
      IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_BIND_MW | IBV_QP_EX_WITH_SEND_WITH_INV;
  if (type == IBV_QPT_UD) return kDatagram;
  if (type == IBV_QPT_UC) return kConnected;
  return kConnected | IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
         IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
}

Options with_device_and_pd(Options options) {
  if (!options.device) options.device = std::make_shared<Device>();
  if (options.pd == nullptr) options.pd = options.device->pd();
  return options;
}

}  // namespace

Endpoint::Endpoint(const Options& options)
    : options_(with_device_and_pd(options)),
      buffer_(pd(), options.buffer_size, options.buffer_access) {
  if (options.with_channel) channel_ = own(ibv_create_comp_channel(device().context()));
  if (options.cq == nullptr) {
    send_cq_ = device().create_cq(options.cq_size, channel());
    receive_cq_ = device().create_cq(options.cq_size, channel());
  }
  if (options.type == IBV_QPT_XRC_RECV) {
    if (options.xrcd == nullptr) {
      xrcd_ = own(device().try_open_xrcd());
      options_.xrcd = xrcd_.get();
    }
    xrc_srq_ = create_xrc_srq(pd(), xrcd(), receive_cq());
    options_.srq = xrc_srq_.get();
  }
  create_qp();
}

void Endpoint::create_qp() {
  ibv_qp_init_attr_ex init{.qp_type = options_.type};
  if (options_.type == IBV_QPT_XRC_RECV) {
    init.comp_mask = IBV_QP_INIT_ATTR_XRCD;
    init.xrcd = xrcd();
  } else {
    init.comp_mask = IBV_QP_INIT_ATTR_PD;
    init.pd = pd();
    init.send_cq = send_cq();
    init.recv_cq = options_.type == IBV_QPT_XRC_SEND ? nullptr : receive_cq();
    init.srq = options_.srq;
    init.cap = options_.capacity;
    init.sq_sig_all = options_.signal_all ? 1 : 0;
    if (options_.api == Api::kWorkRequest) {
      init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
      init.send_ops_flags =
          options_.send_ops != 0 ? options_.send_ops : usual_send_ops(options_.type);
    }
  }
  qp_ = own(ibv_create_qp_ex(device().context(), &init));
}

ibv_sge Endpoint::sge(std::size_t length, std::size_t offset) const {
  return buffer_.sge(length, offset);
}

ibv_sge Endpoint::stage(const Bytes& bytes, std::size_t offset) const {
  return buffer_.stage(bytes, offset);
}

Bytes Endpoint::read(std::size_t length, std::size_t offset) const {
  return buffer_.read(length, offset);
}

Remote Endpoint::peer_memory(std::size_t offset) const {
  return {peer_memory_.address + offset, peer_memory_.key};
}

std::size_t Endpoint::header_size() const { return options_.type == IBV_QPT_UD ? kGrhSize : 0; }

Address Endpoint::address() const {
  return {.path = device().path(),
          .qp_num = qp_->qp_num,
          .srq_num = xrc_srq_ ? srq_number(xrc_srq_.get()) : 0,
          .psn = options_.connection.psn,
          .memory = buffer_.remote()};
}

void Endpoint::connect(const Address& peer, ibv_qp_state state) {
  bring_up(qp(), peer, options_.connection, state);
  if (options_.type == IBV_QPT_UD) {
    ibv_ah_attr path = peer.path;
    ah_ = own(ibv_create_ah(pd(), &path));
  }
  destination_ = {.ah = ah_.get(), .qp_num = peer.qp_num, .srq_num = peer.srq_num};
  peer_memory_ = peer.memory;
}

void Endpoint::move_to(ibv_qp_state state) const {
  require_success(try_modify(qp(), {{.qp_state = state}, IBV_QP_STATE}), "ibv_modify_qp");
}

int Endpoint::try_post(Request request) const {
  if (options_.api == Api::kPostSend) {
    return try_post_send(qp(), to_send_wr(request, options_.type, destination_));
  }
  ibv_wr_start(qp_ex());
  build(qp_ex(), request, destination_);
  return ibv_wr_complete(qp_ex());
}

void Endpoint::post(const Request& request) const {
  require_success(try_post(request), "posting a request");
}

void Endpoint::post_receive(const SgeList& entries, std::uint64_t id) const {
  require_success(options_.srq != nullptr ? try_post_receive(options_.srq, entries, id)
                                          : try_post_receive(qp(), entries, id),
                  "posting a receive");
}

ibv_wc Endpoint::next_send() const { return next_completion(send_cq()); }

ibv_wc Endpoint::next_receive() const { return next_completion(receive_cq()); }

ibv_wc_status Endpoint::execute(const Request& request) const {
  post(request);
  const ibv_wc completion = next_send();
  if (completion.wr_id != request.id || completion.qp_num != qp_->qp_num) {
    abandon_test("the next completion belongs to another request");
  }
  return completion.status;
}

Request fetch_add(const Endpoint& requester, Remote target, std::uint64_t amount) {
  return {.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
          .local = {requester.sge(8)},
          .remote = target,
          .compare_or_add = amount};
}

Options counterpart(Options options) {
  if (options.type == IBV_QPT_XRC_SEND) options.type = IBV_QPT_XRC_RECV;
  return options;
}

Pair connected_pair(const Options& requester, const Options& responder) {
  Pair pair{Endpoint(requester), Endpoint(responder)};
  pair.requester.connect(pair.responder.address());
  pair.responder.connect(pair.requester.address());
  return pair;
}

Pair connected_pair(const Options& both) { return connected_pair(both, counterpart(both)); }

}  // namespace verbena::test
