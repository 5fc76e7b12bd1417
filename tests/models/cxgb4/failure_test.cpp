// Flushing, refused requests, and an adapter or driver that says what it should not.
#include "cxgb4/connection.h"

namespace verbena::model::chelsio {
namespace {

TEST_F(AnyProvider, AFlushFollowsTheCompletionsThatWereAlreadyThere) {
  ASSERT_EQ(near.post(request(1, IBV_WR_RDMA_WRITE)), 0);
  control().run();
  ASSERT_EQ(near.receive(2), 0);
  ASSERT_EQ(near.receive(3), 0);
  ASSERT_EQ(near.post(request(4, IBV_WR_SEND, 0)), 0);
  ASSERT_EQ(near.post(request(5, IBV_WR_RDMA_READ)), 0);
  ASSERT_EQ(far.receive(6), 0);
  ASSERT_EQ(near.move_to(IBV_QPS_ERR), 0);

  EXPECT_EQ(take_events(), 2);
  EXPECT_THAT(
      near.completions(),
      ElementsAre(is(1, IBV_WC_RDMA_WRITE), is_flushed(2, IBV_WC_RECV), is_flushed(3, IBV_WC_RECV),
                  is_flushed(4, IBV_WC_SEND), is_flushed(5, IBV_WC_RDMA_READ)));
  EXPECT_THAT(far.completions(), ElementsAre(is_flushed(6, IBV_WC_RECV)));
  EXPECT_EQ(std::abs(near.receive(7)), EINVAL);
  EXPECT_EQ(std::abs(near.post(request(8, IBV_WR_SEND))), EINVAL);
  EXPECT_THAT(near.completions(), IsEmpty());
}

TEST_F(AnyProvider, AFlushReachesBothCqsAndSparesTheirOtherQps) {
  const End split{.qp = create_qp(near.cq, far.cq)};
  ASSERT_EQ(split.receive(1), 0);
  ASSERT_EQ(split.post(request(2, IBV_WR_SEND)), 0);
  ASSERT_EQ(far.receive(3), 0);
  ASSERT_EQ(split.move_to(IBV_QPS_ERR), 0);
  EXPECT_THAT(near.completions(), ElementsAre(is_flushed(2, IBV_WC_SEND)));
  EXPECT_THAT(far.completions(), ElementsAre(is_flushed(1, IBV_WC_RECV)));
  ASSERT_EQ(near.post(request(4, IBV_WR_SEND)), 0);
  EXPECT_THAT(far.completions(), ElementsAre(is(3, IBV_WC_RECV)));
}

TEST_F(OurProvider, AFlushMayBeLargerThanItsCq) {
  reconnect(500);
  for (std::uint64_t id = 0; id < 500; ++id) ASSERT_EQ(near.receive(id), 0);
  ASSERT_EQ(near.move_to(IBV_QPS_ERR), 0);
  const auto flushed = near.completions();
  ASSERT_EQ(flushed.size(), 500U);
  EXPECT_THAT(flushed.back(), is_flushed(499, IBV_WC_RECV));
}

TEST_F(OurProvider, ABatchThatIsOpenWhenTheQpFailsIsFlushedToo) {
  ibv_qp_init_attr_ex attr{.send_cq = near.cq,
                           .recv_cq = near.cq,
                           .cap = {kDepth, kDepth, 1, 1, 0},
                           .qp_type = IBV_QPT_RC,
                           .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                           .pd = pd,
                           .send_ops_flags = IBV_QP_EX_WITH_SEND};
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(ibv_create_qp_ex(context, &attr));
  const End peer{.qp = create_qp(far.cq, far.cq)};
  control().connect(qp->qp_base.qp_num, peer.qp->qp_num);
  ibv_wr_start(qp);
  qp->wr_id = 1;
  ibv_wr_send(qp);
  ibv_wr_set_sge_list(qp, 0, nullptr);
  ASSERT_EQ(peer.move_to(IBV_QPS_ERR), 0);
  EXPECT_THAT(near.completions(), IsEmpty());
  ASSERT_EQ(ibv_wr_complete(qp), 0);
  EXPECT_THAT(near.completions(), ElementsAre(is_flushed(1, IBV_WC_SEND)));
}

TEST_F(OurProvider, ADestroyedQpsCompletionsDoNotPassToOneWithItsNumber) {
  const std::uint32_t number = near.qp->qp_num;
  ASSERT_EQ(near.post(request(1, IBV_WR_RDMA_WRITE)), 0);
  control().run();
  reconnect();
  ASSERT_EQ(near.qp->qp_num, number);
  ASSERT_EQ(near.post(request(2, IBV_WR_RDMA_READ)), 0);
  EXPECT_THAT(near.completions(), ElementsAre(is(2, IBV_WC_RDMA_READ)));
}

TEST_F(OurProvider, ACompletionThatLandsDuringTheDestructionDoesNotPassOnEither) {
  const std::uint32_t number = near.qp->qp_num;
  ASSERT_EQ(near.post(request(1, IBV_WR_RDMA_WRITE)), 0);
  control().inject("run-in-destroy", 1);
  reconnect();
  ASSERT_EQ(near.qp->qp_num, number);
  ASSERT_EQ(near.post(request(2, IBV_WR_RDMA_READ)), 0);
  EXPECT_THAT(near.completions(), ElementsAre(is(2, IBV_WC_RDMA_READ)));
}

TEST_F(OurProvider, AResetDropsAFailedQpsRequestsButDoesNotReviveIt) {
  ASSERT_EQ(near.receive(1), 0);
  ASSERT_EQ(near.move_to(IBV_QPS_ERR), 0);
  ASSERT_EQ(near.move_to(IBV_QPS_RESET), 0);
  EXPECT_THAT(near.completions(), IsEmpty());
  EXPECT_EQ(near.receive(2), EINVAL);
  EXPECT_THAT(last_reason(), HasSubstr("create another"));
}

TEST_F(OurProvider, ABadKeyFailsEvenAnUnsignaledRequestAndFlushesTheRest) {
  for (const auto& [opcode, completed] : {std::pair{IBV_WR_RDMA_WRITE, IBV_WC_RDMA_WRITE},
                                          std::pair{IBV_WR_RDMA_READ, IBV_WC_RDMA_READ}}) {
    reconnect();
    ibv_sge bad = near.piece(0, 8);
    bad.lkey ^= 0x80;
    ASSERT_EQ(near.post(request(1, opcode, 0), {bad}), 0);
    ASSERT_EQ(near.post(request(2, IBV_WR_SEND)), 0);
    EXPECT_THAT(near.completions(),
                ElementsAre(is(1, completed, IBV_WC_LOC_ACCESS_ERR), is_flushed(2, IBV_WC_SEND)));
    EXPECT_THAT(last_reason(), HasSubstr("a key names no valid region"));

    ibv_async_event event{};
    ASSERT_EQ(ibv_get_async_event(context, &event), 0);
    EXPECT_EQ(event.event_type, IBV_EVENT_QP_ACCESS_ERR);
    EXPECT_EQ(event.element.qp, near.qp);
    ibv_ack_async_event(&event);
  }
}

TEST_F(OurProvider, AMessageTooLongForItsReceiveFailsIt) {
  ASSERT_EQ(far.receive(1, {far.piece(0, 4)}), 0);
  ASSERT_EQ(near.post(request(2, IBV_WR_SEND), {near.piece(0, 5)}), 0);
  EXPECT_THAT(far.completions(), ElementsAre(is(1, IBV_WC_RECV, IBV_WC_LOC_LEN_ERR)));
}

TEST_F(OurProvider, APeersMistakesAreExplainedWithoutBlamingARequest) {
  ASSERT_EQ(near.post(request(1, IBV_WR_SEND)), 0);
  EXPECT_THAT(far.completions(), IsEmpty());
  EXPECT_THAT(last_reason(), HasSubstr("no receive was posted"));

  reconnect();
  ibv_send_wr write = request(2, IBV_WR_RDMA_WRITE);
  write.wr.rdma.rkey ^= 0x80;
  ASSERT_EQ(far.receive(3), 0);
  ASSERT_EQ(near.post(write, {near.piece(0, 8)}), 0);
  EXPECT_THAT(far.completions(), ElementsAre(is_flushed(3, IBV_WC_RECV)));
  EXPECT_THAT(last_reason(), HasSubstr("a request of the peer's failed here"));
}

TEST_F(OurProvider, APeersMistakeIsNotExplainedOnceItsQpIsDestroyed) {
  ibv_send_wr write = request(1, IBV_WR_RDMA_WRITE);
  write.wr.rdma.rkey ^= 0x80;
  ASSERT_EQ(near.post(write, {near.piece(0, 8)}), 0);
  control().run();
  ASSERT_EQ(ibv_destroy_qp(std::exchange(far.qp, nullptr)), 0);
  ASSERT_EQ(ibv_dereg_mr(nullptr), EINVAL);
  EXPECT_THAT(far.completions(), IsEmpty());
  EXPECT_THAT(last_reason(), HasSubstr("ibv_dereg_mr"));
}

TEST_F(OurProvider, AnUnknownCompletionOpcodeIsAnErrorWithAReasonOnEitherSide) {
  for (std::uint32_t opcode = 9; opcode < 16; ++opcode) {
    for (const bool on_sender : {true, false}) {
      reconnect();
      ASSERT_EQ(far.receive(1), 0);
      ASSERT_EQ(near.post(request(1, IBV_WR_SEND, on_sender ? IBV_SEND_SIGNALED : 0)), 0);
      const End& end = on_sender ? near : far;
      ASSERT_EQ(end.receive(2), 0);
      control().inject("opcode", opcode);
      EXPECT_THAT(end.completions(),
                  ElementsAre(is(1, on_sender ? IBV_WC_SEND : IBV_WC_RECV, IBV_WC_GENERAL_ERR),
                              is_flushed(2, IBV_WC_RECV)));
      EXPECT_THAT(last_reason(), HasSubstr("unknown opcode " + std::to_string(opcode)));
      EXPECT_EQ(end.state(), IBV_QPS_ERR);
    }
  }
}

TEST_F(OurProvider, EveryStatusOfTheAdaptersIsAFailure) {
  for (std::uint32_t status = 1; status < 32; ++status) {
    reconnect();
    ASSERT_EQ(near.post(request(status, IBV_WR_RDMA_WRITE)), 0);
    control().inject("status", status);
    const auto done = near.completions();
    ASSERT_EQ(done.size(), 1U);
    EXPECT_NE(done[0].status, IBV_WC_SUCCESS) << status;
  }
}

TEST_F(OurProvider, AMessageOutOfSequenceFailsItsReceive) {
  ASSERT_EQ(far.receive(1), 0);
  ASSERT_EQ(near.post(request(2, IBV_WR_SEND, 0)), 0);
  control().inject("position", 17);
  EXPECT_THAT(far.completions(), ElementsAre(is(1, IBV_WC_RECV, IBV_WC_FATAL_ERR)));
  EXPECT_THAT(last_reason(), HasSubstr("out of sequence"));
}

TEST_F(OurProvider, ACompletionOfNoPostedRequestFailsOnePollAndLosesNoOther) {
  for (const std::uint32_t index : {0, 2, 8, 0xffff}) {
    reconnect();
    ASSERT_EQ(near.post(request(1, IBV_WR_RDMA_WRITE)), 0);
    control().run();
    ASSERT_EQ(near.post(request(2, IBV_WR_RDMA_WRITE)), 0);
    control().inject("position", index);
    control().run();
    ibv_wc done[2]{};
    EXPECT_EQ(ibv_poll_cq(near.cq, 2, done), 1);
    EXPECT_LT(ibv_poll_cq(near.cq, 2, done), 0);
    EXPECT_THAT(last_reason(), HasSubstr("has not posted"));
    EXPECT_THAT(near.completions(), ElementsAre(is_flushed(2, IBV_WC_RDMA_WRITE)));
  }
}

TEST_F(OurProvider, AnOverflowedCqSaysSo) {
  reconnect(100);
  for (int count = 0; count < 100; ++count) ASSERT_EQ(near.post(request(1, IBV_WR_RDMA_WRITE)), 0);
  control().run();
  ibv_wc done{};
  EXPECT_LT(ibv_poll_cq(near.cq, 1, &done), 0);
  EXPECT_THAT(last_reason(), HasSubstr("the CQ was full"));
}

TEST_F(OurProvider, TheRequestsBeforeARefusedOneStillRun) {
  ibv_sge two[] = {near.piece(0, 1), near.piece(1, 1)};
  ibv_sge huge[] = {near.piece(0, 0x8000'0000), near.piece(0, 0x8000'0000)};
  const struct {
    ibv_wr_opcode opcode;
    ibv_sge* pieces;
    int code;
    const char* reason;
  } refusals[] = {{IBV_WR_SEND_WITH_IMM, two, EINVAL, "has no IBV_WR_SEND_WITH_IMM"},
                  {IBV_WR_LOCAL_INV, two, EINVAL, "has no IBV_WR_LOCAL_INV"},
                  {IBV_WR_DRIVER1, two, EINVAL, "has no IBV_WR_DRIVER1"},
                  {IBV_WR_RDMA_READ, two, EINVAL, "fills one buffer"},
                  {IBV_WR_SEND, huge, EMSGSIZE, "32-bit length"}};
  for (const auto& refusal : refusals) {
    ibv_send_wr bad{.sg_list = refusal.pieces, .num_sge = 2, .opcode = refusal.opcode};
    ibv_send_wr good = request(1, IBV_WR_RDMA_WRITE);
    good.next = &bad;
    ibv_send_wr* refused = nullptr;
    EXPECT_EQ(ibv_post_send(near.qp, &good, &refused), refusal.code);
    EXPECT_EQ(refused, &bad);
    EXPECT_THAT(last_reason(), HasSubstr(refusal.reason));
    EXPECT_THAT(near.completions(), ElementsAre(is(1, IBV_WC_RDMA_WRITE)));
  }
  EXPECT_EQ(near.receive(1, {huge[0], huge[1]}), EMSGSIZE);
}

TEST_F(OurProvider, ARefusedRequestRingsNoDoorbell) {
  if (!traps_doorbells()) GTEST_SKIP() << "a plain page hides a doorbell of 0";
  for (std::uint32_t count = 0; count < kDepth; ++count) ASSERT_EQ(near.receive(1), 0);
  control().set_recording(true);
  EXPECT_EQ(near.receive(1), ENOMEM);
  EXPECT_EQ(near.post(request(1, IBV_WR_SEND_WITH_IMM)), EINVAL);
  control().set_recording(false);
  EXPECT_EQ(control().take_trace(), "");
}

TEST_F(OurProvider, WhatTheAdapterLacksIsNeitherAdvertisedNorMade) {
  ibv_device_attr device{};
  ASSERT_EQ(ibv_query_device(context, &device), 0);
  EXPECT_STREQ(device.fw_ver, "1.27.5.0");
  EXPECT_EQ(device.max_srq, 0);
  EXPECT_EQ(device.device_cap_flags & IBV_DEVICE_MEM_WINDOW, 0U);

  ibv_qp_init_attr attr{.send_cq = near.cq, .recv_cq = near.cq, .qp_type = IBV_QPT_UD};
  EXPECT_EQ(ibv_create_qp(pd, &attr), nullptr);
  EXPECT_EQ(errno, EOPNOTSUPP);
  ibv_qp_attr psn{};
  EXPECT_EQ(ibv_modify_qp(near.qp, &psn, IBV_QP_SQ_PSN), EINVAL);
  EXPECT_THAT(last_reason(), HasSubstr("librdmacm"));
}

TEST_F(OurProvider, ADriverThatWeCannotUseSafelyIsRefused) {
  control().inject("short-completions", 1);
  EXPECT_EQ(ibv_create_cq(context, 1, nullptr, nullptr, 0), nullptr);
  EXPECT_THAT(last_reason(), HasSubstr("64-byte completions"));
  control().inject("short-completions", 0);

  for (const std::uint32_t size : {0, 64, 0x10000}) {
    control().inject("ring-size", size);
    EXPECT_EQ(ibv_create_cq(context, 1, nullptr, nullptr, 0), nullptr);
    EXPECT_EQ(errno, EPROTO);
    control().inject("ring-size", size);
    EXPECT_EQ(create_qp(near.cq, near.cq), nullptr);
    EXPECT_EQ(errno, EPROTO);
  }
}

}  // namespace
}  // namespace verbena::model::chelsio
