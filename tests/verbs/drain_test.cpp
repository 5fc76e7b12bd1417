// The states in which only the send queue stops: SQD and SQE.

#include "support/assertions.h"
#include "support/clock.h"
#include "support/transports.h"

namespace verbena::test {
namespace {

void start_draining(const Endpoint& endpoint) {
  const Transition drain{{.qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1},
                         IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY};
  require_success(try_modify(endpoint.qp(), drain), "ibv_modify_qp");
}

class Sqd : public TransportTest {};
VERBENA_TEST_ON(Sqd, through_post_send({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}));

TEST_P(Sqd, ReportsAnIdleQueueAsDrained) {
  const auto [endpoint, peer] = make_pair();
  start_draining(endpoint);
  EXPECT_EQ(endpoint.device().next_event(), (Event{IBV_EVENT_SQ_DRAINED, endpoint.qp()}));
  EXPECT_EQ(endpoint.state(), IBV_QPS_SQD);
  EXPECT_EQ(query(endpoint.qp()).sq_draining, 0);
}

TEST_P(Sqd, HoldsNewSendsUntilRtsAndKeepsReceiving) {
  const auto [endpoint, peer] = make_pair();
  endpoint.move_to(IBV_QPS_SQD);
  peer.post_receive({peer.sge(100)});
  endpoint.post({.local = {endpoint.stage(pattern(8))}});
  EXPECT_TRUE(delivers(peer, endpoint));
  EXPECT_TRUE(is_empty(peer.receive_cq()));
  EXPECT_FALSE(endpoint.device().has_event()) << "none was asked for";

  endpoint.move_to(IBV_QPS_RTS);
  EXPECT_TRUE(succeeded(endpoint.next_send(), IBV_WC_SEND));
  EXPECT_TRUE(received(peer.next_receive(), peer.header_size() + 8));
  EXPECT_EQ(peer.read(8, peer.header_size()), pattern(8));
}

TEST_P(Sqd, FlushesHeldSendsOnAnError) {
  const auto [endpoint, peer] = make_pair();
  endpoint.move_to(IBV_QPS_SQD);
  endpoint.post({.id = 1});
  endpoint.move_to(IBV_QPS_ERR);
  EXPECT_TRUE(flushed(endpoint.next_send(), 1));
}

TEST(Draining, LastsUntilASendThatHasStartedIsComplete) {
  const auto [sender, receiver] = connected_pair();
  sender.post({.local = {sender.sge(8)}});
  outlast_short_timers();
  start_draining(sender);
  EXPECT_EQ(query(sender.qp()).sq_draining, 1);
  EXPECT_FALSE(sender.device().has_event());

  receiver.post_receive({receiver.sge(8)});
  EXPECT_EQ(sender.device().next_event(), (Event{IBV_EVENT_SQ_DRAINED, sender.qp()}));
  EXPECT_TRUE(succeeded(sender.next_send(), IBV_WC_SEND));
  EXPECT_EQ(query(sender.qp()).sq_draining, 0);
}

TEST(Draining, AllowsTheRetryLimitsToBeChanged) {
  const auto [sender, receiver] = connected_pair();
  const Transition no_retries{{.rnr_retry = 0}, IBV_QP_RNR_RETRY};
  EXPECT_EQ(try_modify(sender.qp(), no_retries), EINVAL);
  sender.move_to(IBV_QPS_SQD);
  ASSERT_EQ(try_modify(sender.qp(), no_retries), 0);
  sender.move_to(IBV_QPS_RTS);
  EXPECT_EQ(sender.execute({}), IBV_WC_RNR_RETRY_EXC_ERR);
}

class Sqe : public TransportTest {};
VERBENA_TEST_ON(Sqe, through_post_send({IBV_QPT_UC, IBV_QPT_UD}));

TEST_P(Sqe, FlushesSendsButKeepsReceives) {
  const auto [endpoint, peer] = make_pair();
  endpoint.post_receive({endpoint.sge(100)}, 7);
  ASSERT_EQ(endpoint.execute({.local = {stale(endpoint.sge(8))}}), IBV_WC_LOC_PROT_ERR);
  EXPECT_EQ(endpoint.execute({}), IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(peer.execute({.local = {peer.sge(8)}}), IBV_WC_SUCCESS);
  EXPECT_TRUE(received(endpoint.next_receive(), endpoint.header_size() + 8, 7));
  EXPECT_EQ(endpoint.state(), IBV_QPS_SQE);
}

TEST_P(Sqe, IsLeftForRtsWhereSendsWorkAgain) {
  const auto [endpoint, peer] = make_pair();
  ASSERT_EQ(endpoint.execute({.local = {stale(endpoint.sge(8))}}), IBV_WC_LOC_PROT_ERR);
  endpoint.move_to(IBV_QPS_RTS);
  EXPECT_TRUE(delivers(endpoint, peer));
}

}  // namespace
}  // namespace verbena::test
