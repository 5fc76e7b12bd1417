// verbenadv_last_error: each failure names the verb, the object, the value and the limit.
#include <infiniband/verbenadv.h>

#include <thread>

#include "support/assertions.h"

namespace verbena::test {
namespace {

std::string number_of(const Endpoint& endpoint) { return hex(endpoint.qp()->qp_num); }

TEST(Reason, NamesTheAttributeThatATransitionLacks) {
  const Endpoint endpoint;
  bring_up(endpoint.qp(), {}, {}, IBV_QPS_INIT);
  Transition step = transition_to(IBV_QPS_RTR, IBV_QPT_RC, endpoint.address());
  step.mask &= ~IBV_QP_MIN_RNR_TIMER;
  ASSERT_EQ(try_modify(endpoint.qp(), step), EINVAL);
  EXPECT_TRUE(reason_mentions(
      {"ibv_modify_qp", number_of(endpoint), "INIT", "RTR", "IBV_QP_MIN_RNR_TIMER"}));
}

TEST(Reason, NamesBothStatesOfAStepThatDoesNotExist) {
  const Endpoint endpoint;
  ASSERT_EQ(try_modify(endpoint.qp(), transition_to(IBV_QPS_RTS, IBV_QPT_RC)), EINVAL);
  EXPECT_TRUE(reason_mentions({"RESET", "RTS"}));
}

TEST(Reason, NamesTheValueAndTheLimitOfARefusedCreation) {
  const Device device;
  const std::uint32_t limit = device.limits().max_qp_wr;
  const Owned<ibv_cq> cq = device.create_cq(1);
  ASSERT_EQ(refusal(device.try_create_qp(cq.get(), {limit + 5, 1, 1, 1, 0})), EINVAL);
  EXPECT_TRUE(reason_mentions(
      {"ibv_create_qp", "max_send_wr", std::to_string(limit + 5), std::to_string(limit)}));
}

TEST(Reason, NamesTheAccessFlagThatARegistrationLacks) {
  const Device device;
  const Pages pages(8);
  ASSERT_EQ(refusal(ibv_reg_mr(device.pd(), pages.data(), 8, IBV_ACCESS_REMOTE_WRITE)), EINVAL);
  EXPECT_TRUE(reason_mentions({"ibv_reg_mr", "IBV_ACCESS_LOCAL_WRITE"}));
}

TEST(Reason, BelongsToTheThreadThatFailed) {
  const Endpoint endpoint;
  ASSERT_EQ(ibv_destroy_cq(endpoint.send_cq()), EBUSY);
  std::jthread([&] {
    EXPECT_STREQ(verbenadv_last_error(), "");
    EXPECT_EQ(ibv_dealloc_pd(endpoint.pd()), EBUSY);
    EXPECT_TRUE(reason_mentions({"ibv_dealloc_pd"}));
  }).join();
  EXPECT_TRUE(reason_mentions({"ibv_destroy_cq"}));
}

TEST(SoftReason, NamesTheStateThatForbidsAPost) {
  const Endpoint endpoint;
  ASSERT_EQ(endpoint.try_post({}), EINVAL);
  EXPECT_TRUE(reason_mentions({"ibv_post_send", number_of(endpoint), "RESET", "RTS"}));
  ASSERT_EQ(try_post_receive(endpoint.qp(), {}), EINVAL);
  EXPECT_TRUE(reason_mentions({"ibv_post_recv", number_of(endpoint), "RESET"}));
}

TEST(SoftReason, NamesTheOpcodeAndTheQpTypeThatLacksIt) {
  const auto [reader, target] = connected_pair({.type = IBV_QPT_UC});
  ASSERT_EQ(reader.try_post({.opcode = IBV_WR_RDMA_READ}), EINVAL);
  EXPECT_TRUE(reason_mentions({"RDMA_READ", "UC"}));
}

TEST(SoftReason, NamesTheInlineLengthAndItsLimitThroughBothApis) {
  for (const Api api : {Api::kPostSend, Api::kWorkRequest}) {
    const auto [sender, receiver] = connected_pair({.api = api, .capacity = {1, 1, 1, 1, 123}});
    ASSERT_EQ(sender.try_post({.local = {sender.sge(456)}, .flags = IBV_SEND_INLINE}), EINVAL);
    EXPECT_TRUE(reason_mentions({number_of(sender), "456", "123", "max_inline_data"}));
  }
}

TEST(SoftReason, BlamesUnsignaledRequestsForAFullQueue) {
  const auto [writer, target] = connected_pair({.capacity = {37, 1, 1, 1, 0}});
  for (int i = 0; i < 37; ++i) writer.post({.opcode = IBV_WR_RDMA_WRITE, .flags = 0});
  ASSERT_EQ(writer.try_post({.opcode = IBV_WR_RDMA_WRITE}), ENOMEM);
  EXPECT_TRUE(reason_mentions({"37", "max_send_wr", "signaled"}));
}

TEST(SoftReason, NamesAWrongLocalKeyAndSurvivesTheFlushesAfterIt) {
  const auto [sender, receiver] = connected_pair();
  const ibv_sge entry = stale(sender.sge(8));
  ASSERT_EQ(sender.execute({.local = {entry}}), IBV_WC_LOC_PROT_ERR);
  EXPECT_TRUE(reason_mentions({number_of(sender), "lkey", hex(entry.lkey)}));
  ASSERT_EQ(sender.execute({}), IBV_WC_WR_FLUSH_ERR);
  EXPECT_TRUE(reason_mentions({hex(entry.lkey)}));
}

TEST(SoftReason, NamesTheKeyThatTheTargetRefused) {
  const auto [writer, target] = connected_pair();
  const Remote remote = stale(writer.peer_memory());
  ASSERT_EQ(writer.execute({IBV_WR_RDMA_WRITE, {writer.sge(8)}, remote}), IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(reason_mentions({number_of(writer), "rkey", hex(remote.key)}));
}

TEST(SoftReason, NamesBothLengthsOfAShortReceive) {
  const auto [sender, receiver] = connected_pair();
  receiver.post_receive({receiver.sge(123)});
  ASSERT_EQ(sender.execute({.local = {sender.sge(456)}}), IBV_WC_REM_INV_REQ_ERR);
  ASSERT_TRUE(failed(receiver.next_receive(), IBV_WC_LOC_LEN_ERR));
  EXPECT_TRUE(reason_mentions({number_of(receiver), "123", "456"}));
}

TEST(SoftReason, BlamesTheMissingReceiveWhenRnrRetriesRunOut) {
  const auto [sender, receiver] = connected_pair({.connection = {.rnr_retry = 1}});
  ASSERT_EQ(sender.execute({}), IBV_WC_RNR_RETRY_EXC_ERR);
  EXPECT_TRUE(reason_mentions({number_of(sender), "receive", "rnr_retry"}));
}

TEST(SoftReason, NamesThePeerThatNeverAnswered) {
  Endpoint sender({.connection = kImpatient});
  const Endpoint deaf;
  sender.connect(deaf.address());
  ASSERT_EQ(sender.execute({}), IBV_WC_RETRY_EXC_ERR);
  EXPECT_TRUE(reason_mentions({number_of(sender), number_of(deaf)}));
}

TEST(SoftReason, BlamesThePsnWhenTheEndsDisagree) {
  Endpoint sender({.connection = kImpatient});
  Endpoint receiver;
  Address mistaken = sender.address();
  mistaken.psn -= 100;
  receiver.connect(mistaken);
  sender.connect(receiver.address());
  ASSERT_EQ(sender.execute({}), IBV_WC_RETRY_EXC_ERR);
  EXPECT_TRUE(reason_mentions({"rq_psn", "sq_psn"}));
}

}  // namespace
}  // namespace verbena::test
