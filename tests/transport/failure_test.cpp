// Receivers that are not ready, retries that run out, and errors amid other traffic.
#include "expectations.h"

namespace verbena::simulation {
namespace {

TEST(Timers, FollowTheSpecificationsTables) {
  EXPECT_EQ(transport::rnr_delay(1), 10 * kMicrosecond);
  EXPECT_EQ(transport::rnr_delay(5), 60 * kMicrosecond);
  EXPECT_EQ(transport::rnr_delay(31), 491'520 * kMicrosecond);
  EXPECT_EQ(transport::rnr_delay(0), 655'360 * kMicrosecond);
  EXPECT_EQ(transport::ack_timeout(14), 67'108'864);
  EXPECT_EQ(transport::ack_timeout(0), kNoDeadline);
}

TEST(ReceiverNotReady, TheSenderWaitsTheReceiversTimerAndTriesAgain) {
  SimulatedFabric fabric;
  auto& [sender, receiver] = fabric.pair();
  sender.post_send("one");
  sender.post_send("two");
  fabric.run_for(kRnrDelay);
  EXPECT_THAT(fabric.psns_sent(Operation::kSend), ElementsAre(100, 101));
  receiver.post_receives(3);
  fabric.run_for(kBeforeAnyTimer);
  EXPECT_THAT(receiver.messages(), ElementsAre("one", "two"));
  EXPECT_THAT(sender.completion_statuses(), ElementsAre(IBV_WC_SUCCESS, IBV_WC_SUCCESS));
}

TEST(ReceiverNotReady, SevenRetriesMeansForEver) {
  SimulatedFabric fabric({.retry_count = 0, .rnr_retry = 7});
  auto& [sender, receiver] = fabric.pair();
  sender.post_send("patient");
  fabric.run_for(300 * kRnrDelay);
  receiver.post_receives(1);
  fabric.run_until_idle();
  EXPECT_THAT(sender.completion_statuses(), ElementsAre(IBV_WC_SUCCESS));
}

TEST(ReceiverNotReady, FailsTheSenderAloneAfterItsRetries) {
  for (const std::uint8_t retries : {std::uint8_t{0}, std::uint8_t{3}}) {
    SimulatedFabric fabric({.rnr_retry = retries});
    auto& [sender, receiver] = fabric.pair();
    sender.post_send("unwanted");
    fabric.run_until_idle();
    EXPECT_THAT(fabric.sent(Operation::kSend), SizeIs(retries + 1));
    EXPECT_THAT(sender.completion_statuses(), ElementsAre(IBV_WC_RNR_RETRY_EXC_ERR));
    EXPECT_EQ(sender.state(), IBV_QPS_ERR);
    EXPECT_EQ(receiver.state(), IBV_QPS_RTS);
  }
}

TEST(ReceiverNotReady, ALostNakIsMadeUpForByTheTimeout) {
  SimulatedFabric fabric;
  auto& [sender, receiver] = fabric.pair();
  fabric.drop_next(Operation::kAcknowledge);
  sender.post_send("hello");
  fabric.run_for(kBeforeAnyTimer);
  receiver.post_receives(2);
  fabric.run_until_idle();
  EXPECT_THAT(receiver.messages(), ElementsAre("hello"));
}

TEST(ReceiverNotReady, AWriteWithImmediateRepeatsOnlyItsLastPacket) {
  SimulatedFabric fabric;
  auto& [writer, target] = fabric.pair();
  fill_memory(writer);
  writer.post({.opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .local = {{0, 3 * kMtu}}, .immediate = 7});
  fabric.run_for(kBeforeAnyTimer);
  target.post_receive({});
  fabric.run_until_idle();
  EXPECT_THAT(fabric.psns_sent(Operation::kWrite), ElementsAre(100, 101, 102, 102));
  EXPECT_THAT(target.messages(), ElementsAre(long_text(3 * kMtu)));
  EXPECT_EQ(target.receive_completions.at(0).imm_data, 7);
}

TEST(Retries, RunOutAfterRetryCountTimeoutsAndTheRestIsFlushed) {
  SimulatedFabric fabric({.retry_count = 2});
  auto& [sender, receiver] = fabric.pair();
  receiver.endpoint().enter(IBV_QPS_ERR);
  sender.post_receives(1);
  sender.post({.flags = 0});  // An error completes even if it is not signaled.
  sender.post_send("behind it");
  fabric.run_for(3 * kTimeout - 1);
  EXPECT_THAT(sender.completion_statuses(), IsEmpty());
  fabric.run_until_idle();
  EXPECT_THAT(fabric.psns_sent(Operation::kSend), ElementsAre(100, 101, 100, 101, 100, 101));
  EXPECT_THAT(sender.completion_statuses(), ElementsAre(IBV_WC_RETRY_EXC_ERR, IBV_WC_WR_FLUSH_ERR));
  EXPECT_THAT(sender.receive_statuses(), ElementsAre(IBV_WC_WR_FLUSH_ERR));
  EXPECT_EQ(sender.state(), IBV_QPS_ERR);
}

TEST(Retries, StartAfreshAfterProgress) {
  SimulatedFabric fabric({.retry_count = 1});
  auto& [sender, receiver] = fabric.pair();
  receiver.post_receives(3);
  for (const char* text : {"one", "two", "three"}) {
    fabric.drop_next(Operation::kSend);
    sender.post_send(text);
    fabric.run_until_idle();
  }
  EXPECT_THAT(receiver.messages(), ElementsAre("one", "two", "three"));
}

TEST(LosslessLink, WaitsWithoutLimitForAPeerThatIsOnlySlow) {
  SimulatedFabric fabric({.lossless = true, .retry_count = 0});
  auto& [reader, target] = fabric.pair();
  target.link_is_full = true;
  reader.post(read_of(10));
  fabric.run_for(100 * kTimeout);
  fabric.make_room(target);
  fabric.run_until_idle();
  EXPECT_THAT(reader.completion_statuses(), ElementsAre(IBV_WC_SUCCESS));
  EXPECT_EQ(reader.timers_set, 0);
}

TEST(LosslessLink, RetriesUntilThePeerIsReady) {
  SimulatedFabric fabric({.lossless = true});
  auto& [sender, receiver] = fabric.pair();
  receiver.endpoint().enter(IBV_QPS_INIT);
  receiver.post_receives(2);
  sender.post_send("early");
  fabric.run_for(2 * kTimeout);
  receiver.endpoint().enter(IBV_QPS_RTR);
  fabric.run_until_idle();
  EXPECT_THAT(receiver.messages(), ElementsAre("early"));
  EXPECT_THAT(receiver.events, ElementsAre(IBV_EVENT_COMM_EST));
}

TEST(LosslessLink, NamesThePsnWhenTheEndsDisagree) {
  for (const std::uint32_t expected : {0x10, 0x1000}) {
    SimulatedFabric fabric({.lossless = true});
    auto& [sender, receiver] = fabric.pair();
    receiver.endpoint().responder().start(expected);
    receiver.post_receives(1);
    sender.post_send("astray");
    fabric.run_until_idle();
    EXPECT_THAT(sender.completion_statuses(), ElementsAre(IBV_WC_RETRY_EXC_ERR));
    EXPECT_THAT(sender.reasons, ElementsAre(HasSubstr(text("expects PSN {:#x}", expected))));
  }
}

TEST(LosslessLink, AResponderThatIsResetInMidReadLeavesNobodyWaiting) {
  SimulatedFabric fabric({.lossless = true});
  auto& [reader, target] = fabric.pair();
  target.link_is_full = true;
  reader.post(read_of(10));
  fabric.run_until_idle();
  target.endpoint().enter(IBV_QPS_RESET);
  fabric.run_until_idle();
  EXPECT_THAT(reader.completion_statuses(), ElementsAre(IBV_WC_RETRY_EXC_ERR));
}

TEST(LosslessLink, ALateResponseDoesNotStopTheTimerOfALostRetry) {
  SimulatedFabric fabric({.lossless = true});
  auto& [reader, target] = fabric.pair();
  fabric.delay_next(Operation::kReadResponse, kTimeout + kBeforeAnyTimer);
  fabric.drop_next(Operation::kReadResponse, 1);
  fabric.drop_next(Operation::kRead, 1);
  reader.post(read_of(2 * kMtu));
  fabric.run_until_idle();
  EXPECT_THAT(fabric.psns_sent(Operation::kRead), ElementsAre(100, 100, 101));
  EXPECT_THAT(reader.completion_statuses(), ElementsAre(IBV_WC_SUCCESS));
}

TEST(LosslessLink, WordOfADroppedReadCountsThoughItsStartHasBeenAnswered) {
  SimulatedFabric fabric({.lossless = true});
  auto& [reader, target] = fabric.pair();
  fabric.drop_next(Operation::kReadResponse, 1);
  fabric.drop_next(Operation::kDropNotice);
  reader.post(read_of(2 * kMtu));
  fabric.run_until_idle();
  ASSERT_THAT(reader.completion_statuses(), IsEmpty());
  target.notify_drop(transport::drop_notice(0, 100, wire::DropCause::kPortDown, 0));
  fabric.run_until_idle();
  EXPECT_THAT(reader.completion_statuses(), ElementsAre(IBV_WC_SUCCESS));
}

TEST(LosslessLink, WhatIsDroppedBehindAnRnrNakStartsNoTimeout) {
  SimulatedFabric fabric({.lossless = true, .retry_count = 0});
  auto& [sender, receiver] = fabric.pair();
  // The notice comes just after the sender has tried again, and then the receiver stalls.
  fabric.delay_next(Operation::kDropNotice, kRnrDelay + kLatency);
  sender.post_send("one");
  sender.post_send("two");
  fabric.run_for(kBeforeAnyTimer);
  receiver.post_receives(2);
  receiver.link_is_full = true;
  fabric.run_for(2 * kTimeout);
  fabric.make_room(receiver);
  fabric.run_until_idle();
  EXPECT_THAT(fabric.sent(Operation::kDropNotice), SizeIs(1));
  EXPECT_THAT(sender.completion_statuses(), ElementsAre(IBV_WC_SUCCESS, IBV_WC_SUCCESS));
}

TEST(Errors, ABadLocalKeyFailsOnlyAfterEarlierRequestsSucceed) {
  SimulatedFabric fabric;
  auto& [sender, receiver] = fabric.pair();
  receiver.post_receives(3);
  fabric.drop_next(Operation::kSend);
  sender.post_send("good");
  sender.post({.local = {{0, 1}}, .wrong_lkey = true});
  sender.post_send("never");
  fabric.run_until_idle();
  EXPECT_THAT(sender.completion_statuses(),
              ElementsAre(IBV_WC_SUCCESS, IBV_WC_LOC_PROT_ERR, IBV_WC_WR_FLUSH_ERR));
  EXPECT_THAT(receiver.messages(), ElementsAre("good"));
}

TEST(Errors, ANakWaitsBehindTheResponsesThatAreOwed) {
  SimulatedFabric fabric;
  auto& [requester, target] = fabric.pair();
  fill_memory(target);
  target.link_is_full = true;
  requester.post(read_of(3 * kMtu));
  requester.post({.opcode = IBV_WR_RDMA_WRITE, .local = {{0, 1}}, .wrong_rkey = true});
  fabric.run_for(kBeforeAnyTimer);
  fabric.make_room(target);
  fabric.run_until_idle();
  EXPECT_THAT(requester.completion_statuses(), ElementsAre(IBV_WC_SUCCESS, IBV_WC_REM_ACCESS_ERR));
  EXPECT_EQ(requester.memory.c_str(), long_text(3 * kMtu));
  EXPECT_THAT(target.events, ElementsAre(IBV_EVENT_QP_ACCESS_ERR));
}

TEST(Errors, AKeyRevokedInMidReadFailsTheRead) {
  SimulatedFabric fabric;
  auto& [reader, target] = fabric.pair();
  target.link_is_full = true;
  reader.post(read_of(3 * kMtu));
  fabric.run_for(kBeforeAnyTimer);
  ASSERT_TRUE(target.keys().revoke(target.key()));
  fabric.make_room(target);
  fabric.run_until_idle();
  EXPECT_THAT(reader.completion_statuses(), ElementsAre(IBV_WC_REM_ACCESS_ERR));
  EXPECT_THAT(target.events, ElementsAre(IBV_EVENT_QP_ACCESS_ERR));
}

TEST(Errors, AQpThatHasFailedRaisesNoSecondEventForAReadItStillOwed) {
  SimulatedFabric fabric;
  auto& [requester, target] = fabric.pair();
  target.link_is_full = true;
  requester.post(read_of(10));
  requester.post({.opcode = IBV_WR_RDMA_WRITE, .local = {{0, 1}}, .wrong_rkey = true});
  fabric.run_for(kBeforeAnyTimer);
  ASSERT_TRUE(target.keys().revoke(target.key()));  // As a program does on hearing of the error.
  fabric.make_room(target);
  fabric.run_until_idle();
  EXPECT_THAT(requester.completion_statuses(),
              ElementsAre(IBV_WC_REM_ACCESS_ERR, IBV_WC_WR_FLUSH_ERR));
  EXPECT_THAT(target.events, ElementsAre(IBV_EVENT_QP_ACCESS_ERR));
}

TEST(Draining, FinishesWhatHasStartedDespiteLossAndStartsNothingNew) {
  SimulatedFabric fabric;
  auto& [sender, receiver] = fabric.pair();
  receiver.post_receives(2);
  fabric.drop_next(Operation::kSend);
  sender.post_send("started");
  sender.endpoint().requester().begin_drain(true);
  sender.endpoint().enter(IBV_QPS_SQD);
  sender.post_send("held");
  EXPECT_THAT(sender.events, IsEmpty());
  fabric.run_until_idle();
  EXPECT_THAT(sender.events, ElementsAre(IBV_EVENT_SQ_DRAINED));
  EXPECT_THAT(receiver.messages(), ElementsAre("started"));
  sender.endpoint().enter(IBV_QPS_RTS);
  fabric.run_until_idle();
  EXPECT_THAT(receiver.messages(), ElementsAre("started", "held"));
}

}  // namespace
}  // namespace verbena::simulation
