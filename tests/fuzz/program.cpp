#include "fuzz/program.h"

#include <fcntl.h>
#include <poll.h>

#include <bit>

#include "fuzz/machine.h"
#include "fuzz/targets.h"
#include "support/device.h"

namespace verbena::fuzz {
namespace {

constexpr std::uint32_t kDepth = 16;
constexpr std::uint32_t kMostPieces = 3;
constexpr std::uint32_t kMostInline = 64;
const auto kGroupGid = std::bit_cast<ibv_gid>(kGroup);
constexpr std::uint16_t kGroupLid = 0xc001;

bool move_to(ibv_qp* qp, ibv_qp_state state) {
  return test::try_modify(
             qp, {{.qp_state = state, .en_sqd_async_notify = 1},
                  IBV_QP_STATE | (state == IBV_QPS_SQD ? IBV_QP_EN_SQD_ASYNC_NOTIFY : 0)}) == 0;
}

std::uint64_t room_of(const Program::Posted& posted) {
  std::uint64_t room = 0;
  for (const ibv_sge& slice : posted.lent) room += slice.length;
  return room;
}

}  // namespace

Program::Program(GuardedMemory& memory, const PeerPlace& peer, Input& input)
    : memory_(memory),
      path_{.grh = {.sgid_index = 1, .hop_limit = 64}, .is_global = 1, .port_num = test::kPort},
      cq_(made(ibv_create_cq(memory.context(), input.one_in(8) ? 2 : 255, nullptr, nullptr, 0))),
      window_(made(ibv_alloc_mw(memory.pd(), IBV_MW_TYPE_2))),
      window_key_(window_->rkey) {
  std::ranges::copy(peer.host, path_.grh.dgid.raw);
  ah_ = made(ibv_create_ah(memory.pd(), &path_));
  for (std::uint32_t number = peer.first_qp; Qp & each : qps_) {
    each.peer_qp = number++;
    create(each, input);
    connect(each, input.one_in(8) ? IBV_QPS_RTR : IBV_QPS_RTS);
  }
  ibv_send_wr bind{.wr_id = ++last_id_, .opcode = IBV_WR_BIND_MW};
  describe_bind(bind);
  post(qps_.front(), bind, {});
}

void Program::describe_bind(ibv_send_wr& wr) {
  const ibv_sge range = memory_.window();
  window_key_ = ibv_inc_rkey(window_key_);
  wr.bind_mw = {window_,
                window_key_,
                {memory_.region(Region::kWindowed), range.addr, range.length, test::kRemoteAccess}};
}

void Program::post(Qp& each, ibv_send_wr& wr, const std::vector<ibv_sge>& lent) {
  ibv_send_wr* refused = nullptr;
  if (ibv_post_send(each.qp, &wr, &refused) != 0) return;
  each.sends.push_back({wr.wr_id, (wr.send_flags & IBV_SEND_SIGNALED) != 0, lent});
}

void Program::create_xrc_srq() {
  ibv_xrcd_init_attr domain{
      .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, .fd = -1, .oflags = O_CREAT};
  xrcd_ = made(ibv_open_xrcd(memory_.context(), &domain));
  ibv_srq_init_attr_ex init{.attr = {.max_wr = kDepth, .max_sge = kMostPieces},
                            .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                         IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                            .srq_type = IBV_SRQT_XRC,
                            .pd = memory_.pd(),
                            .xrcd = xrcd_,
                            .cq = cq_};
  xrc_srq_ = made(ibv_create_srq_ex(memory_.context(), &init));
  ibv_get_srq_num(xrc_srq_, &xrc_srq_number_);
}

void Program::create(Qp& each, Input& input) {
  ibv_qp_init_attr_ex init{.qp_type = input.pick({IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_RC, IBV_QPT_UC,
                                                  IBV_QPT_UD, IBV_QPT_XRC_SEND, IBV_QPT_XRC_RECV})};
  if (init.qp_type == IBV_QPT_XRC_RECV) {
    if (xrcd_ == nullptr) create_xrc_srq();
    init.comp_mask = IBV_QP_INIT_ATTR_XRCD;
    init.xrcd = xrcd_;
  } else {
    init.comp_mask = IBV_QP_INIT_ATTR_PD;
    init.pd = memory_.pd();
    init.send_cq = cq_;
    init.recv_cq = init.qp_type == IBV_QPT_XRC_SEND ? nullptr : cq_;
    init.cap = {kDepth, kDepth, kMostPieces, kMostPieces, kMostInline};
  }
  if (input.one_in(4) && (init.qp_type == IBV_QPT_RC || init.qp_type == IBV_QPT_UD)) {
    ibv_srq_init_attr shared{.attr = {.max_wr = kDepth, .max_sge = kMostPieces}};
    if (srq_ == nullptr) srq_ = made(ibv_create_srq(memory_.pd(), &shared));
    init.srq = srq_;
  }
  each.qp = made(ibv_create_qp_ex(memory_.context(), &init));
  // Each setting has bits of its own, which keeps inputs short.
  const unsigned bits = input.number<std::uint16_t>();
  const auto either = [&](unsigned bit, std::uint8_t usual, std::uint8_t other) {
    return (bits >> bit & 1) == 0 ? usual : other;
  };
  each.settings = {
      .mtu = static_cast<ibv_mtu>(IBV_MTU_256 + bits % 8 % 5),
      .access = either(3, test::kRemoteAccess, IBV_ACCESS_REMOTE_WRITE) | test::kAccessFlushGlobal,
      .psn = wire::kPsnMask - either(4, 200, 2),
      .timeout = either(5, 12, 0),
      .retry_count = either(6, 7, either(7, 1, 0)),
      .rnr_retry = either(8, test::kRnrRetryForever, either(9, 1, 0)),
      .max_rd_atomic = either(10, 4, 1),
      .max_dest_rd_atomic = either(11, 4, 1)};
}

// It fails for XRC to another machine, and leaves a QP that is not ready.
void Program::connect(Qp& each, ibv_qp_state state) {
  ++each.lives;
  const test::Address peer{.path = path_, .qp_num = each.peer_qp, .psn = each.settings.psn};
  for (const ibv_qp_state step : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    if (step > state) return;
    test::try_modify(each.qp, test::transition_to(step, each.qp->qp_type, peer, each.settings));
  }
}

std::vector<ibv_sge> Program::borrow(std::uint32_t size, unsigned pieces) {
  std::vector<ibv_sge> slices;
  for (; pieces > 0; --pieces) {
    slices.push_back(memory_.lend(size / pieces));
    size -= size / pieces;
  }
  return slices;
}

void Program::post_send(Input& input) {
  Qp& each = qps_.at(input.below(kQpCount));
  ibv_send_wr wr{.wr_id = ++last_id_,
                 .opcode = input.pick({IBV_WR_SEND, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
                                       IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP,
                                       IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE_WITH_IMM,
                                       IBV_WR_SEND_WITH_INV, IBV_WR_BIND_MW, IBV_WR_LOCAL_INV}),
                 .send_flags = input.pick<unsigned>({IBV_SEND_SIGNALED, IBV_SEND_SIGNALED, 0,
                                                     IBV_SEND_SIGNALED | IBV_SEND_FENCE,
                                                     IBV_SEND_SIGNALED | IBV_SEND_INLINE})};
  std::vector<ibv_sge> lent;
  ibv_sge source = memory_.whole(Region::kReadOnly);
  if (wr.opcode == IBV_WR_RDMA_READ) {
    const std::uint32_t size = input.size();
    lent = borrow(size, 1 + input.below(kMostPieces));
  } else if (wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
    lent = borrow(sizeof(std::uint64_t), 1);
  } else if (wr.opcode == IBV_WR_BIND_MW) {
    describe_bind(wr);
  } else {
    source.length = std::min(source.length, input.size());
    wr.invalidate_rkey = window_key_;
  }
  wr.sg_list = lent.empty() ? &source : lent.data();
  wr.num_sge = wr.opcode == IBV_WR_BIND_MW || wr.opcode == IBV_WR_LOCAL_INV
                   ? 0
                   : std::max(static_cast<int>(lent.size()), 1);
  wr.qp_type.xrc.remote_srqn = each.peer_qp;
  if (each.qp->qp_type == IBV_QPT_UD) wr.wr.ud = {ah_, each.peer_qp, test::kQkey};
  post(each, wr, lent);
}

void Program::post_receive(Input& input) {
  constexpr std::uint32_t kUsualSize = 300;
  Qp& each = qps_.at(input.below(kQpCount));
  const std::uint32_t size = input.one_in(2) ? input.size() : kUsualSize;
  Posted posted{++last_id_, true, borrow(size, 1 + input.below(kMostPieces))};
  ibv_recv_wr wr{.wr_id = posted.id,
                 .sg_list = posted.lent.data(),
                 .num_sge = static_cast<int>(posted.lent.size())};
  ibv_recv_wr* refused = nullptr;
  ibv_srq* shared = each.qp->qp_type == IBV_QPT_XRC_RECV ? xrc_srq_ : each.qp->srq;
  if (shared != nullptr) {
    if (ibv_post_srq_recv(shared, &wr, &refused) == 0) shared_receives_[wr.wr_id] = posted;
  } else if (ibv_post_recv(each.qp, &wr, &refused) == 0) {
    each.receives.push_back(std::move(posted));
  }
}

void Program::retire(std::deque<Posted>& queue, std::size_t count) {
  for (; count > 0; --count, queue.pop_front()) {
    for (const ibv_sge& slice : queue.front().lent) memory_.take_back(slice);
  }
}

void Program::check(const ibv_wc& completion) {
  const auto check_length = [&](const Posted& receive) {
    insist(completion.status != IBV_WC_SUCCESS || completion.opcode != IBV_WC_RECV ||
               completion.byte_len <= room_of(receive),
           "a message fits its receive");
  };
  if (const auto shared = shared_receives_.extract(completion.wr_id)) {
    for (const ibv_sge& slice : shared.mapped().lent) memory_.take_back(slice);
    return check_length(shared.mapped());
  }
  auto* each = std::ranges::find_if(
      qps_, [&](const Qp& candidate) { return candidate.qp->qp_num == completion.qp_num; });
  insist(each != qps_.end(), "a completion names one of the program's QPs");
  if (!each->receives.empty() && each->receives.front().id == completion.wr_id) {
    check_length(each->receives.front());
    return retire(each->receives, 1);
  }
  const auto send = std::ranges::find(each->sends, completion.wr_id, &Posted::id);
  insist(send != each->sends.end(), "only what is posted completes, once, and receives in order");
  insist(std::ranges::none_of(each->sends.begin(), send, &Posted::signalled),
         "sends complete in order");
  retire(each->sends, send - each->sends.begin() + 1);
}

void Program::poll() {
  std::array<ibv_wc, 4> completions{};
  for (int count = completions.size(); count == completions.size();) {
    count = ibv_poll_cq(cq_, completions.size(), completions.data());
    has_overrun_ |= count < 0;
    for (int i = 0; i < count; ++i) check(completions.at(i));
  }
}

void Program::take_events() {
  pollfd events{.fd = memory_.context()->async_fd, .events = POLLIN};
  for (ibv_async_event event{};
       ::poll(&events, 1, 0) > 0 && ibv_get_async_event(memory_.context(), &event) == 0;) {
    ibv_ack_async_event(&event);
  }
}

void Program::reset(Qp& each) {
  if (!move_to(each.qp, IBV_QPS_RESET)) return;
  retire(each.sends, each.sends.size());
  retire(each.receives, each.receives.size());
  connect(each, IBV_QPS_RTS);
}

void Program::manage(Input& input) {
  Qp& each = qps_.at(input.below(kQpCount));
  switch (input.below(5)) {
    case 0:
      return reset(each);
    case 1:
      move_to(each.qp, input.pick({IBV_QPS_SQD, IBV_QPS_RTS, IBV_QPS_ERR}));
      return;
    case 2:
      test::try_modify(each.qp,
                       test::transition_to(IBV_QPS_RTS, each.qp->qp_type, {}, each.settings));
      return;
    case 3:
      ibv_req_notify_cq(cq_, 0);
      if (each.qp->qp_type == IBV_QPT_UD) ibv_attach_mcast(each.qp, &kGroupGid, kGroupLid);
      return;
    default:
      return take_events();
  }
}

Program::~Program() {
  std::array<bool, kQpCount> flushed{};
  std::ranges::transform(qps_, flushed.begin(),
                         [](const Qp& each) { return move_to(each.qp, IBV_QPS_ERR); });
  poll();
  poll();  // An overrun shows once the queue is empty.
  for (std::size_t index = 0; Qp & each : qps_) {
    const bool is_done =
        each.receives.empty() && std::ranges::none_of(each.sends, &Posted::signalled);
    insist(!flushed.at(index++) || has_overrun_ || is_done, "every request completes");
    if (each.qp->qp_type == IBV_QPT_UD) ibv_detach_mcast(each.qp, &kGroupGid, kGroupLid);
    insist(ibv_destroy_qp(each.qp) == 0, "a QP can be destroyed");
    retire(each.sends, each.sends.size());
    retire(each.receives, each.receives.size());
  }
  insist((srq_ == nullptr || ibv_destroy_srq(srq_) == 0) &&
             (xrcd_ == nullptr || (ibv_destroy_srq(xrc_srq_) == 0 && ibv_close_xrcd(xrcd_) == 0)) &&
             ibv_dealloc_mw(window_) == 0 && ibv_destroy_ah(ah_) == 0 && ibv_destroy_cq(cq_) == 0,
         "the program's objects can be destroyed");
  for (const auto& [id, receive] : shared_receives_) {
    for (const ibv_sge& slice : receive.lent) memory_.take_back(slice);
  }
  memory_.check_and_restore();
}

}  // namespace verbena::fuzz
