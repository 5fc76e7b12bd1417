// Errors, flushing, resets and events.
#include "bnxt_re/verbs/fixture.h"

namespace verbena::model {
namespace {

using Failures = Bnxt;

TEST_F(Failures, AnErrorBelongsToItsOwnRequestAndFlushesTheRest) {
  start();
  receive(9, {}, 0);
  control().inject("paused", 1);
  post(unsignaled(1, IBV_WR_RDMA_WRITE), {piece(0, 4)});
  post(unsignaled(2, IBV_WR_RDMA_WRITE), {{address(0), 4, region->lkey + 1}});
  post(unsignaled(3, IBV_WR_RDMA_READ));
  control().inject("paused", 0);
  control().run();
  EXPECT_THAT(sent(), ElementsAre(Done{2, IBV_WC_RDMA_WRITE, IBV_WC_LOC_PROT_ERR},
                                  flushed(3, IBV_WC_RDMA_READ)));
  EXPECT_THAT(verbenadv_last_error(), HasSubstr("wr_id 0x2"));
  EXPECT_THAT(drain(qps[0]->recv_cq), ElementsAre(flushed(9, IBV_WC_RECV)));
}

TEST_F(Failures, TooLongAMessageFailsAtBothEnds) {
  start();
  receive(2, {piece(kTarget, 10)});
  receive(3);
  post(request(1, IBV_WR_SEND), {piece(0, 11)});
  EXPECT_THAT(sent(), ElementsAre(Done{1, IBV_WC_SEND, IBV_WC_REM_INV_REQ_ERR}));
  EXPECT_THAT(received(),
              ElementsAre(Done{2, IBV_WC_RECV, IBV_WC_LOC_LEN_ERR}, flushed(3, IBV_WC_RECV)));
}

TEST_F(Failures, MovingToErrorFlushesOnlyWhatHadNotSucceeded) {
  start();
  control().inject("hold_completions", 1);
  post(request(1, IBV_WR_RDMA_WRITE));
  post(unsignaled(2, IBV_WR_RDMA_WRITE));
  post(unsignaled(3, IBV_WR_SEND));  // It waits for a receive.
  receive(4, {}, 0);
  move_to(0, IBV_QPS_ERR);
  EXPECT_THAT(drain(qps[0]->recv_cq), ElementsAre(flushed(4, IBV_WC_RECV)));
  EXPECT_THAT(sent(), ElementsAre(Done{1, IBV_WC_RDMA_WRITE}, flushed(3, IBV_WC_SEND)));
}

TEST_F(Failures, WhatIsPostedInErrorIsFlushedToo) {
  start({.capacities = kSmall});
  move_to(0, IBV_QPS_ERR);
  EXPECT_THAT(sent(), IsEmpty());
  for (std::uint64_t id = 0; id < 600; ++id) {
    post(unsignaled(id, IBV_WR_SEND));
    receive(~id, {}, 0);
    ASSERT_THAT(sent(), ElementsAre(flushed(id, IBV_WC_SEND), flushed(~id, IBV_WC_RECV)));
  }
}

TEST_F(Failures, AFatalEventStartsTheFlushUnlessTheQpWasResetSince) {
  start();
  const auto take_event = [&] {
    ibv_async_event event{};
    ASSERT_TRUE(is_readable(context->async_fd));
    ASSERT_EQ(ibv_get_async_event(context, &event), 0);
    EXPECT_EQ(event.event_type, IBV_EVENT_QP_FATAL);
    ibv_ack_async_event(&event);
  };
  control().inject("fatal", qps[0]->qp_num);
  for (const int side : {0, 1}) move_to(side, IBV_QPS_RESET);
  connect();
  post(request(1, IBV_WR_SEND));
  take_event();
  EXPECT_THAT(sent(), IsEmpty());

  control().inject("fatal", qps[0]->qp_num);
  take_event();
  EXPECT_THAT(sent(), ElementsAre(flushed(1, IBV_WC_SEND)));
}

TEST_F(Failures, AResetForgetsEverythingAndTheQpWorksAgain) {
  start();
  for (int count = 0; count < 300; ++count) {  // Onto the ring's second lap.
    post(request(1, IBV_WR_RDMA_WRITE));
    ASSERT_EQ(sent().size(), 1);
  }
  receive(2);
  post(request(3, IBV_WR_SEND));
  post(request(4, IBV_WR_SEND));
  move_to(0, IBV_QPS_ERR);
  EXPECT_THAT(drain(qps[0]->recv_cq), IsEmpty());
  for (const int side : {0, 1}) move_to(side, IBV_QPS_RESET);
  connect();
  post(request(5, IBV_WR_SEND), {piece(0, 8)});
  EXPECT_THAT(sent(), IsEmpty());
  receive(6, {piece(kTarget, 8)});
  EXPECT_THAT(sent(), ElementsAre(Done{5, IBV_WC_SEND}));
  EXPECT_THAT(received(), ElementsAre(Done{6, IBV_WC_RECV}));
}

TEST_F(Failures, ADestroyedQpLeavesNoCompletions) {
  start();
  ibv_cq* cq = qps[0]->send_cq;
  post(request(1, IBV_WR_RDMA_WRITE));
  post(request(2, IBV_WR_SEND));
  move_to(0, IBV_QPS_ERR);
  EXPECT_THAT(drain(qps[0]->recv_cq), IsEmpty());
  ASSERT_EQ(ibv_destroy_qp(qps[0]), 0);
  EXPECT_THAT(drain(cq), IsEmpty());
  EXPECT_EQ(ibv_destroy_cq(cq), 0);
}

TEST_F(Failures, ANonsenseCompletionIsAnErrorThatLosesNoOther) {
  start({.capacities = kSmall});
  for (const char* nonsense :
       {"unknown_type", "unknown_tag", "unposted_send", "unposted_receive"}) {
    SCOPED_TRACE(nonsense);
    post(request(1, IBV_WR_RDMA_WRITE));
    control().inject(nonsense, qps[0]->qp_num);
    post(request(2, IBV_WR_RDMA_WRITE));
    std::array<ibv_wc, 4> room{};
    EXPECT_EQ(ibv_poll_cq(qps[0]->send_cq, room.size(), room.data()), 1);
    EXPECT_EQ(ibv_poll_cq(qps[0]->send_cq, room.size(), room.data()), -1);
    EXPECT_THAT(verbenadv_last_error(), HasSubstr("fits no request"));
    EXPECT_THAT(sent(), ElementsAre(Done{2, IBV_WC_RDMA_WRITE}));
  }
}

class Arming : public Bnxt {
 protected:
  void arm(int solicited_only) {
    must(ibv_req_notify_cq(qps[1]->recv_cq, solicited_only), "ibv_req_notify_cq");
    control().run();
  }
  bool send_wakes(unsigned flags) {
    receive(1);
    ibv_send_wr wr = request(2, IBV_WR_SEND);
    wr.send_flags |= flags;
    post(wr);
    EXPECT_EQ(sent().size() + received().size(), 2);
    return took_event();
  }
  bool took_event() {
    if (!is_readable(channel->fd)) return false;
    ibv_cq* cq = nullptr;
    void* unused = nullptr;
    must(ibv_get_cq_event(channel, &cq, &unused), "ibv_get_cq_event");
    EXPECT_EQ(cq, qps[1]->recv_cq);
    ibv_ack_cq_events(cq, 1);
    return true;
  }
};

// Through several laps of the CQ, and of P7's toggle.
TEST_F(Arming, EachArmingGivesOneEvent) {
  start();
  for (int round = 0; round < 100; ++round) {
    ASSERT_FALSE(send_wakes(0));
    arm(0);
    ASSERT_TRUE(send_wakes(0));
  }
}

TEST_F(Arming, ForSolicitedWakesOnTheFlagOrAnError) {
  start();
  arm(1);
  EXPECT_FALSE(send_wakes(0));
  EXPECT_TRUE(send_wakes(IBV_SEND_SOLICITED));
  arm(1);
  receive(1);
  move_to(1, IBV_QPS_ERR);
  EXPECT_TRUE(took_event());
}

}  // namespace
}  // namespace verbena::model
