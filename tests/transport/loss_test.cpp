// Each way in which one packet can go astray.
#include "expectations.h"

namespace verbena::simulation {
namespace {

TEST(ReliableConnection, ResendsALoneRequestOnceItsTimeoutHasPassed) {
  SimulatedFabric fabric;
  auto& [sender, receiver] = fabric.pair();
  receiver.post_receives(2);
  fabric.drop_next(Operation::kSend);
  sender.post_send("hello");
  fabric.run_for(kTimeout - 1);
  EXPECT_THAT(fabric.psns_sent(Operation::kSend), ElementsAre(100));
  fabric.run_for(kBeforeAnyTimer);
  EXPECT_THAT(receiver.messages(), ElementsAre("hello"));
  EXPECT_THAT(sender.completion_statuses(), ElementsAre(IBV_WC_SUCCESS));
}

TEST(ReliableConnection, GoesBackToAGapAtOnceAfterOneNak) {
  SimulatedFabric fabric;
  auto& [sender, receiver] = fabric.pair();
  receiver.post_receives(2);
  fabric.drop_next(Operation::kSend, 1);
  sender.post_send(long_text(4 * kMtu));
  fabric.run_for(kBeforeAnyTimer);
  EXPECT_THAT(fabric.psns_sent(Operation::kSend), ElementsAre(100, 101, 102, 103, 101, 102, 103));
  EXPECT_EQ(std::ranges::count(fabric.sent(Operation::kAcknowledge), wire::kNakSequence,
                               &wire::Packet::immediate),
            1);
  EXPECT_THAT(receiver.messages(), ElementsAre(long_text(4 * kMtu)));
  EXPECT_THAT(sender.completion_statuses(), ElementsAre(IBV_WC_SUCCESS));
}

TEST(ReliableConnection, RecoversAGapAtThePsnWrap) {
  SimulatedFabric fabric({.first_psn = 0xfffffe});
  auto& [sender, receiver] = fabric.pair();
  receiver.post_receives(2);
  fabric.drop_next(Operation::kSend, 1);
  sender.post_send(long_text(3 * kMtu));
  fabric.run_for(kBeforeAnyTimer);
  EXPECT_THAT(fabric.psns_sent(Operation::kSend), ElementsAre(0xfffffe, 0xffffff, 0, 0xffffff, 0));
  EXPECT_THAT(receiver.messages(), ElementsAre(long_text(3 * kMtu)));
}

TEST(ReliableConnection, DeliversASendOnceWhenItsAckIsLost) {
  SimulatedFabric fabric;
  auto& [sender, receiver] = fabric.pair();
  receiver.post_receives(2);  // The spare would catch a duplicate.
  fabric.drop_next(Operation::kAcknowledge);
  sender.post_send("hello");
  fabric.run_until_idle();
  EXPECT_THAT(fabric.psns_sent(Operation::kSend), ElementsAre(100, 100));
  EXPECT_THAT(receiver.messages(), ElementsAre("hello"));
  EXPECT_THAT(sender.completion_statuses(), ElementsAre(IBV_WC_SUCCESS));
}

TEST(ReliableConnection, ALaterAckStandsInForALostOne) {
  SimulatedFabric fabric;
  auto& [sender, receiver] = fabric.pair();
  receiver.post_receives(2);
  fabric.drop_next(Operation::kAcknowledge);
  sender.post_send("one");
  sender.post_send("two");
  fabric.run_until_idle();
  EXPECT_THAT(fabric.psns_sent(Operation::kSend), ElementsAre(100, 101));
  EXPECT_THAT(sender.completion_statuses(), ElementsAre(IBV_WC_SUCCESS, IBV_WC_SUCCESS));
}

TEST(ReliableConnection, FallsBackOnTheTimeoutWhenTheNakIsLostToo) {
  SimulatedFabric fabric;
  auto& [sender, receiver] = fabric.pair();
  receiver.post_receives(3);
  fabric.drop_next(Operation::kSend);
  fabric.drop_next(Operation::kAcknowledge);
  sender.post_send("one");
  sender.post_send("two");
  fabric.run_for(kTimeout - 1);
  EXPECT_THAT(receiver.messages(), IsEmpty());
  fabric.run_until_idle();
  EXPECT_THAT(receiver.messages(), ElementsAre("one", "two"));
  EXPECT_THAT(sender.completion_statuses(), ElementsAre(IBV_WC_SUCCESS, IBV_WC_SUCCESS));
}

TEST(ReliableConnection, ARetrySkipsWhatALateAckHasCovered) {
  SimulatedFabric fabric;
  auto& [sender, receiver] = fabric.pair();
  receiver.post_receives(1);
  fabric.delay_next(Operation::kAcknowledge, kTimeout);
  fabric.drop_next(Operation::kSend, 1);
  sender.post_send(long_text(2 * kMtu));
  sender.link_is_full = true;
  fabric.run_for(kTimeout + kBeforeAnyTimer);
  fabric.make_room(sender);
  fabric.run_until_idle();
  EXPECT_THAT(fabric.psns_sent(Operation::kSend), ElementsAre(100, 101, 101));
  EXPECT_THAT(receiver.messages(), ElementsAre(long_text(2 * kMtu)));
}

TEST(ReliableConnection, PutsReorderedSendsBackInOrder) {
  SimulatedFabric fabric;
  auto& [sender, receiver] = fabric.pair();
  receiver.post_receives(3);
  fabric.delay_next(Operation::kSend, kLatency);
  sender.post_send("one");
  sender.post_send("two");
  fabric.run_until_idle();
  EXPECT_THAT(receiver.messages(), ElementsAre("one", "two"));
  EXPECT_THAT(sender.completion_statuses(), ElementsAre(IBV_WC_SUCCESS, IBV_WC_SUCCESS));
}

TEST(ReliableConnection, ALateCopyOfAWriteDoesNotUndoANewerOne) {
  SimulatedFabric fabric;
  auto& [writer, target] = fabric.pair();
  fill_memory(writer);
  fabric.repeat_next(Operation::kWrite, 10 * kLatency);
  writer.post({.opcode = IBV_WR_RDMA_WRITE, .local = {{0, 3}}});
  writer.post({.opcode = IBV_WR_RDMA_WRITE, .local = {{3, 3}}});
  fabric.run_until_idle();
  EXPECT_STREQ(target.memory.c_str(), "def");
  EXPECT_THAT(writer.completion_statuses(), ElementsAre(IBV_WC_SUCCESS, IBV_WC_SUCCESS));
}

TEST(ReliableConnection, ARepeatedAckCompletesNothingElse) {
  SimulatedFabric fabric;
  auto& [sender, receiver] = fabric.pair();
  receiver.post_receives(2);
  fabric.repeat_next(Operation::kAcknowledge);
  fabric.drop_next(Operation::kSend, 1);
  sender.post_send("one");
  sender.post_send("lost");
  fabric.run_for(kBeforeAnyTimer);
  EXPECT_THAT(sender.completion_statuses(), ElementsAre(IBV_WC_SUCCESS));
}

TEST(Read, AsksAgainOnlyForWhatFollowsALostResponse) {
  SimulatedFabric fabric;
  auto& [reader, target] = fabric.pair();
  fill_memory(target);
  fabric.drop_next(Operation::kReadResponse, 2);
  reader.post(read_of(5 * kMtu));
  fabric.run_for(kBeforeAnyTimer);
  ASSERT_THAT(fabric.psns_sent(Operation::kRead), ElementsAre(100, 102));
  EXPECT_EQ(fabric.sent(Operation::kRead)[1].address, 2 * kMtu);
  EXPECT_EQ(fabric.sent(Operation::kRead)[1].length, 3 * kMtu);
  EXPECT_EQ(reader.memory.c_str(), long_text(5 * kMtu));
  EXPECT_THAT(reader.completion_statuses(), ElementsAre(IBV_WC_SUCCESS));
}

TEST(Read, IsNotCompletedByTheAckOfALaterRequest) {
  SimulatedFabric fabric;
  auto& [reader, target] = fabric.pair();
  fill_memory(target);
  fabric.drop_next(Operation::kReadResponse);
  reader.post(read_of(10));
  reader.post({.opcode = IBV_WR_RDMA_WRITE});
  fabric.run_for(kBeforeAnyTimer);
  EXPECT_EQ(reader.memory.c_str(), long_text(10));
  EXPECT_THAT(reader.completion_statuses(), ElementsAre(IBV_WC_SUCCESS, IBV_WC_SUCCESS));
}

TEST(Read, ALateCopyIsHarmlessOnceItsKeyIsGone) {
  SimulatedFabric fabric;
  auto& [reader, target] = fabric.pair();
  fabric.repeat_next(Operation::kRead, 2 * kBeforeAnyTimer);
  reader.post(read_of(10));
  fabric.run_for(kBeforeAnyTimer);
  ASSERT_TRUE(target.keys().revoke(target.key()));
  fabric.run_until_idle();
  EXPECT_THAT(reader.completion_statuses(), ElementsAre(IBV_WC_SUCCESS));
  EXPECT_EQ(target.state(), IBV_QPS_RTS);
}

TEST(Atomic, RunsOnceAndRepeatsItsResultWhenTheResponseIsLost) {
  SimulatedFabric fabric;
  auto& [requester, target] = fabric.pair();
  fabric.drop_next(Operation::kAtomicResponse, 1);
  for (const int slot : {0, 1, 2}) requester.post(fetch_add_of(5, slot * 8));
  fabric.run_until_idle();
  EXPECT_THAT(fabric.psns_sent(Operation::kFetchAdd), ElementsAre(100, 101, 102, 101, 102));
  EXPECT_EQ(target.word(0), 15);
  EXPECT_EQ(requester.word(8), 5);
  EXPECT_EQ(requester.word(16), 10);
  EXPECT_THAT(requester.completion_statuses(),
              ElementsAre(IBV_WC_SUCCESS, IBV_WC_SUCCESS, IBV_WC_SUCCESS));
}

TEST(Atomic, ACopyTooOldToRememberDoesNotRunAgain) {
  SimulatedFabric fabric;
  auto& [requester, target] = fabric.pair();
  fabric.repeat_next(Operation::kFetchAdd, kBeforeAnyTimer);
  for (int count = 0; count < 20; ++count) requester.post(fetch_add_of(1, 0));
  fabric.run_until_idle();
  EXPECT_EQ(target.word(0), 20);
  EXPECT_EQ(target.state(), IBV_QPS_RTS);
}

TEST(UnreliableConnection, DropsOnlyTheMessageThatLostAPacket) {
  for (const unsigned lost : {0, 1, 2}) {
    SimulatedFabric fabric({.service = wire::Service::kUc});
    auto& [sender, receiver] = fabric.pair();
    receiver.post_receives(1);  // The broken message must not use it up.
    fabric.drop_next(Operation::kSend, lost);
    sender.post_send(long_text(3 * kMtu));
    sender.post_send("next");
    fabric.run_until_idle();
    EXPECT_THAT(receiver.messages(), ElementsAre("next")) << "packet " << lost;
    EXPECT_THAT(sender.completion_statuses(), ElementsAre(IBV_WC_SUCCESS, IBV_WC_SUCCESS));
    EXPECT_THAT(fabric.sent(Operation::kAcknowledge), IsEmpty());
    EXPECT_EQ(sender.timers_set, 0);
  }
}

TEST(UnreliableConnection, NeverJoinsTheHalvesOfTwoMessages) {
  SimulatedFabric fabric({.service = wire::Service::kUc});
  auto& [sender, receiver] = fabric.pair();
  receiver.post_receives(2);
  fabric.drop_next(Operation::kSend, 1);
  fabric.drop_next(Operation::kSend, 2);
  sender.post_send(long_text(2 * kMtu));
  sender.post_send(long_text(2 * kMtu));
  fabric.run_until_idle();
  EXPECT_THAT(receiver.receive_completions, IsEmpty());
}

TEST(UnreliableConnection, DropsASendThatFindsNoReceiveAndCarriesOn) {
  SimulatedFabric fabric({.service = wire::Service::kUc});
  auto& [sender, receiver] = fabric.pair();
  sender.post_send(long_text(2 * kMtu));
  fabric.run_until_idle();
  receiver.post_receives(2);
  sender.post_send("next");
  fabric.run_until_idle();
  EXPECT_THAT(receiver.messages(), ElementsAre("next"));
  EXPECT_THAT(receiver.reasons, ElementsAre(HasSubstr("no receive is posted")));
}

}  // namespace
}  // namespace verbena::simulation
