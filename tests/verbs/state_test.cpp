// The QP state machine, and what ibv_query_qp reports.

#include "support/assertions.h"
#include "support/transports.h"

namespace verbena::test {
namespace {

class QpState : public TransportTest {};
VERBENA_TEST_ON(QpState, through_post_send({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND,
                                            IBV_QPT_XRC_RECV}));

TEST_P(QpState, NeedsEveryRequiredAttributeAtEachStepToRts) {
  const Endpoint endpoint(with_transport());
  for (const ibv_qp_state next : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    const Transition whole = transition_to(next, type(), endpoint.address());
    for (int attribute = IBV_QP_STATE << 1; attribute <= whole.mask; attribute <<= 1) {
      if ((whole.mask & attribute) == 0) continue;
      EXPECT_EQ(try_modify(endpoint.qp(), {whole.attributes, whole.mask & ~attribute}), EINVAL)
          << next << " without attribute 0x" << hex(attribute);
    }
    ASSERT_EQ(try_modify(endpoint.qp(), whole), 0);
    EXPECT_EQ(endpoint.qp()->state, next);
    EXPECT_EQ(endpoint.state(), next);
  }
}

TEST_P(QpState, RefusesStepsThatTheStateDiagramLacks) {
  constexpr std::pair<ibv_qp_state, ibv_qp_state> kMissing[] = {
      {IBV_QPS_RESET, IBV_QPS_RTR}, {IBV_QPS_RESET, IBV_QPS_RTS}, {IBV_QPS_RESET, IBV_QPS_SQD},
      {IBV_QPS_INIT, IBV_QPS_RTS},  {IBV_QPS_INIT, IBV_QPS_SQD},  {IBV_QPS_RTR, IBV_QPS_INIT},
      {IBV_QPS_RTR, IBV_QPS_RTR},   {IBV_QPS_RTR, IBV_QPS_SQD},   {IBV_QPS_RTS, IBV_QPS_INIT},
      {IBV_QPS_RTS, IBV_QPS_RTR},   {IBV_QPS_RTS, IBV_QPS_SQE},   {IBV_QPS_RTS, IBV_QPS_UNKNOWN},
      {IBV_QPS_ERR, IBV_QPS_INIT},  {IBV_QPS_ERR, IBV_QPS_RTR},   {IBV_QPS_ERR, IBV_QPS_RTS}};
  for (const auto& [from, to] : kMissing) {
    Endpoint endpoint(with_transport());
    endpoint.connect(endpoint.address(), from);
    if (from == IBV_QPS_ERR) endpoint.move_to(IBV_QPS_ERR);
    EXPECT_EQ(try_modify(endpoint.qp(), transition_to(to, type(), endpoint.address())), EINVAL)
        << from << " to " << to;
    EXPECT_EQ(endpoint.state(), from);
  }
}

TEST_P(QpState, GoesToErrorAndToResetFromEveryStep) {
  for (const ibv_qp_state from : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    for (const ibv_qp_state to : {IBV_QPS_ERR, IBV_QPS_RESET}) {
      Endpoint endpoint(with_transport());
      endpoint.connect(endpoint.address(), from);
      endpoint.move_to(to);
      EXPECT_EQ(endpoint.state(), to) << "from " << from;
    }
  }
}

TEST_P(QpState, RefusesAnAttributeThatDoesNotBelongToTheStep) {
  const Endpoint endpoint(with_transport());
  const Transition init = transition_to(IBV_QPS_INIT, type());
  const int of_another_type = type() == IBV_QPT_UD ? IBV_QP_ACCESS_FLAGS : IBV_QP_QKEY;
  for (const int extra : {of_another_type, int{IBV_QP_SQ_PSN}, 1 << 30}) {
    EXPECT_EQ(try_modify(endpoint.qp(), {init.attributes, init.mask | extra}), EINVAL) << extra;
  }
  EXPECT_EQ(endpoint.state(), IBV_QPS_RESET);
}

// Takes an RC QP to just before `state`, and tries that step with an altered attribute.
int try_step(ibv_qp_state state, void (*alter)(ibv_qp_attr&)) {
  Endpoint endpoint;
  const auto before = static_cast<ibv_qp_state>(state - 1);
  endpoint.connect(endpoint.address(), before);
  Transition step = transition_to(state, IBV_QPT_RC, endpoint.address());
  alter(step.attributes);
  const int code = try_modify(endpoint.qp(), step);
  EXPECT_EQ(endpoint.state(), code == 0 ? state : before);
  return code;
}

TEST(QpAttribute, IsRefusedOutOfRange) {
  EXPECT_EQ(try_step(IBV_QPS_INIT, [](ibv_qp_attr& a) { a.port_num = 0; }), EINVAL);
  EXPECT_EQ(try_step(IBV_QPS_INIT, [](ibv_qp_attr& a) { a.port_num = 200; }), EINVAL);
  EXPECT_EQ(try_step(IBV_QPS_INIT, [](ibv_qp_attr& a) { a.pkey_index = 0xffff; }), EINVAL);
  EXPECT_EQ(try_step(IBV_QPS_RTR, [](ibv_qp_attr& a) { a.path_mtu = ibv_mtu(0); }), EINVAL);
  EXPECT_EQ(try_step(IBV_QPS_RTR, [](ibv_qp_attr& a) { a.path_mtu = ibv_mtu(6); }), EINVAL);
  EXPECT_EQ(try_step(IBV_QPS_RTS, [](ibv_qp_attr& a) { a.timeout = 32; }), EINVAL);
}

TEST(SoftQpAttribute, IsRefusedWhenWiderThanItsField) {
  EXPECT_EQ(try_step(IBV_QPS_RTR, [](ibv_qp_attr& a) { a.min_rnr_timer = 32; }), EINVAL);
  EXPECT_EQ(try_step(IBV_QPS_RTS, [](ibv_qp_attr& a) { a.retry_cnt = 8; }), EINVAL);
  EXPECT_EQ(try_step(IBV_QPS_RTS, [](ibv_qp_attr& a) { a.rnr_retry = 8; }), EINVAL);
}

TEST(SoftQpAttribute, AllowsSixteenOutstandingReadsAndNoMore) {
  EXPECT_EQ(try_step(IBV_QPS_RTR, [](ibv_qp_attr& a) { a.max_dest_rd_atomic = 16; }), 0);
  EXPECT_EQ(try_step(IBV_QPS_RTR, [](ibv_qp_attr& a) { a.max_dest_rd_atomic = 17; }), EINVAL);
  EXPECT_EQ(try_step(IBV_QPS_RTS, [](ibv_qp_attr& a) { a.max_rd_atomic = 16; }), 0);
  EXPECT_EQ(try_step(IBV_QPS_RTS, [](ibv_qp_attr& a) { a.max_rd_atomic = 17; }), EINVAL);
}

TEST(QpAttribute, StaysAsItWasWhenTheCallIsRefused) {
  const auto [endpoint, peer] = connected_pair();
  const Transition half_valid{{.qp_access_flags = 0, .min_rnr_timer = 1},
                              IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER | IBV_QP_QKEY};
  EXPECT_EQ(try_modify(endpoint.qp(), half_valid), EINVAL);
  EXPECT_EQ(query(endpoint.qp()).qp_access_flags, kRemoteAccess);
  EXPECT_EQ(query(endpoint.qp()).min_rnr_timer, Connection{}.min_rnr_timer);
}

TEST(QpQuery, ReturnsTheAttributesThatWereSet) {
  const Connection connection{.mtu = IBV_MTU_512,
                              .access = IBV_ACCESS_REMOTE_READ,
                              .psn = 77,
                              .timeout = 13,
                              .retry_count = 5,
                              .rnr_retry = 3,
                              .min_rnr_timer = 9,
                              .max_rd_atomic = 2,
                              .max_dest_rd_atomic = 8};
  const auto [endpoint, peer] = connected_pair({.connection = connection}, {});
  const ibv_qp_attr found = query(endpoint.qp());
  EXPECT_EQ(found.path_mtu, IBV_MTU_512);
  EXPECT_EQ(found.qp_access_flags, connection.access);
  EXPECT_EQ(found.sq_psn, 77U);
  EXPECT_EQ(found.rq_psn, kFirstPsn);
  EXPECT_EQ(found.dest_qp_num, peer.qp()->qp_num);
  EXPECT_EQ(found.timeout, 13);
  EXPECT_EQ(found.retry_cnt, 5);
  EXPECT_EQ(found.rnr_retry, 3);
  EXPECT_EQ(found.min_rnr_timer, 9);
  EXPECT_EQ(found.max_rd_atomic, 2);
  EXPECT_EQ(found.max_dest_rd_atomic, 8);
  EXPECT_EQ(found.port_num, kPort);
  const ibv_ah_attr path = peer.device().path();
  EXPECT_EQ(found.ah_attr.dlid, path.dlid);
  EXPECT_EQ(Bytes(&found.ah_attr.grh.dgid, 16), Bytes(&path.grh.dgid, 16));
}

TEST(QpQuery, ReturnsWhatTheQpWasCreatedWith) {
  const Endpoint endpoint({.type = IBV_QPT_UC, .signal_all = true});
  ibv_qp_attr attributes{};
  ibv_qp_init_attr init{};
  ASSERT_EQ(ibv_query_qp(endpoint.qp(), &attributes, IBV_QP_CAP, &init), 0);
  EXPECT_EQ(init.qp_type, IBV_QPT_UC);
  EXPECT_EQ(init.send_cq, endpoint.send_cq());
  EXPECT_EQ(init.recv_cq, endpoint.receive_cq());
  EXPECT_EQ(init.srq, nullptr);
  EXPECT_EQ(init.sq_sig_all, 1);
  EXPECT_GE(init.cap.max_send_wr, Options{}.capacity.max_send_wr);
}

TEST(SoftQpQuery, ReportsTheCurrentPsnsWhichCountPackets) {
  const auto [writer, target] = connected_pair({.connection = {.psn = 0xffffff}});
  const Remote remote = writer.peer_memory();
  EXPECT_EQ(writer.execute({IBV_WR_RDMA_WRITE, {writer.sge(2049)}, remote}), IBV_WC_SUCCESS);
  EXPECT_EQ(writer.execute({IBV_WR_RDMA_READ, {writer.sge(2048)}, remote}), IBV_WC_SUCCESS);
  EXPECT_EQ(query(writer.qp()).sq_psn, 4U);
  EXPECT_EQ(query(target.qp()).rq_psn, 4U);
}

}  // namespace
}  // namespace verbena::test
