// Receivers that are not ready, and peers that do not answer.

#include "support/assertions.h"
#include "support/clock.h"

namespace verbena::test {
namespace {

TEST(ReceiverNotReady, FailsTheSenderOnceItsRetriesRunOut) {
  for (const int retries : {0, 1, 6}) {
    const auto [sender, receiver] =
        connected_pair({.connection = {.rnr_retry = static_cast<std::uint8_t>(retries)}});
    sender.post({.local = {sender.sge(8)}, .id = 1});
    sender.post({.id = 2});
    EXPECT_TRUE(failed(sender.next_send(), IBV_WC_RNR_RETRY_EXC_ERR, 1));
    EXPECT_TRUE(flushed(sender.next_send(), 2));
    EXPECT_EQ(sender.state(), IBV_QPS_ERR);
    EXPECT_EQ(receiver.state(), IBV_QPS_RTS);
    EXPECT_FALSE(receiver.device().has_event());
  }
}

TEST(ReceiverNotReady, FailsTheSenderAlsoOnAQueueThatHasHadReceives) {
  const auto [sender, receiver] = connected_pair({.connection = {.rnr_retry = 1}});
  ASSERT_TRUE(delivers(sender, receiver));
  EXPECT_EQ(sender.execute({.local = {sender.sge(8)}}), IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST(ReceiverNotReady, AppliesToAWriteWithImmediate) {
  const auto [writer, target] = connected_pair({.connection = {.rnr_retry = 0}});
  EXPECT_EQ(writer.execute({IBV_WR_RDMA_WRITE_WITH_IMM, {writer.sge(3000)}, writer.peer_memory()}),
            IBV_WC_RNR_RETRY_EXC_ERR);
}

TEST(ReceiverNotReady, HoldsBackLaterRequestsUntilAReceiveComes) {
  const auto [sender, receiver] = connected_pair();
  sender.post({.local = {sender.stage(pattern(5000))}});
  sender.post({IBV_WR_RDMA_WRITE, {sender.sge(8)}, sender.peer_memory(6000)});
  outlast_short_timers();
  EXPECT_TRUE(is_empty(sender.send_cq()));
  EXPECT_EQ(receiver.read(8, 6000), zeros(8));

  receiver.post_receive({receiver.sge(5000)});
  EXPECT_TRUE(succeeded(sender.next_send(), IBV_WC_SEND));
  EXPECT_TRUE(succeeded(sender.next_send(), IBV_WC_RDMA_WRITE));
  EXPECT_TRUE(received(receiver.next_receive(), 5000));
  EXPECT_EQ(receiver.read(5000) + receiver.read(8, 6000), pattern(5000) + pattern(8));
  EXPECT_TRUE(delivers(sender, receiver));
}

TEST(ReceiverNotReady, DoesNotHoldBackAnotherQp) {
  const Pair stuck = connected_pair();
  stuck.requester.post({.local = {stuck.requester.sge(60000)}});
  const auto [sender, receiver] = connected_pair();
  EXPECT_TRUE(delivers(sender, receiver));
}

TEST(ReceiverNotReady, KeepsTheInlineDataOfTheWaitingSend) {
  const auto [sender, receiver] = connected_pair();
  sender.post({.local = {sender.stage(pattern(64))}, .flags = IBV_SEND_INLINE});
  sender.buffer().write(zeros(64));
  outlast_short_timers();
  receiver.post_receive({receiver.sge(64)});
  EXPECT_TRUE(received(receiver.next_receive(), 64));
  EXPECT_EQ(receiver.read(64), pattern(64));
}

class Unanswered : public testing::Test {
 protected:
  void connect_receiver(const Address& peer, ibv_qp_state state = IBV_QPS_RTS) {
    receiver.connect(peer, state);
    receiver.post_receive({receiver.sge(8)});
  }

  void expect_retries_to_run_out(const Address& peer) {
    sender.connect(peer);
    sender.post({.local = {sender.stage(pattern(8))}, .id = 1});
    sender.post({.id = 2});
    EXPECT_TRUE(failed(sender.next_send(), IBV_WC_RETRY_EXC_ERR, 1));
    EXPECT_TRUE(flushed(sender.next_send(), 2));
    EXPECT_EQ(sender.state(), IBV_QPS_ERR);
    EXPECT_EQ(receiver.read(8), zeros(8));
    EXPECT_FALSE(receiver.device().has_event());
  }

  Endpoint sender{{.connection = kImpatient}};
  Endpoint receiver;
  Address of_sender = sender.address();
  Address of_receiver = receiver.address();
};

TEST_F(Unanswered, IsAPsnAheadOfTheExpectedOne) {
  of_sender.psn -= 100;
  connect_receiver(of_sender);
  expect_retries_to_run_out(of_receiver);
  EXPECT_EQ(receiver.state(), IBV_QPS_RTS);
}

TEST_F(Unanswered, IsAPsnBehindTheExpectedOne) {
  of_sender.psn += 100;
  connect_receiver(of_sender);
  expect_retries_to_run_out(of_receiver);
  EXPECT_EQ(receiver.state(), IBV_QPS_RTS);
}

TEST_F(Unanswered, IsAQpNumberThatNobodyHas) {
  connect_receiver(of_sender);
  of_receiver.qp_num ^= 0x555555U;
  expect_retries_to_run_out(of_receiver);
}

TEST_F(Unanswered, IsAQpThatWasDestroyed) {
  connect_receiver(of_sender);
  receiver.destroy_qp();
  expect_retries_to_run_out(of_receiver);
}

TEST_F(Unanswered, IsAQpStillInInit) {
  connect_receiver(of_sender, IBV_QPS_INIT);
  expect_retries_to_run_out(of_receiver);
  EXPECT_EQ(receiver.state(), IBV_QPS_INIT);
}

TEST_F(Unanswered, IsAQpInTheErrorState) {
  connect_receiver(of_sender);
  receiver.move_to(IBV_QPS_ERR);
  expect_retries_to_run_out(of_receiver);
}

TEST_F(Unanswered, IsAQpThatIsConnectedToAnother) {
  const Endpoint other;
  connect_receiver(other.address());
  expect_retries_to_run_out(of_receiver);
}

TEST_F(Unanswered, IsAQpOfAnotherType) {
  Endpoint unreliable({.type = IBV_QPT_UC});
  unreliable.connect(of_sender);
  unreliable.post_receive({unreliable.sge(8)});
  expect_retries_to_run_out(unreliable.address());
  EXPECT_TRUE(is_empty(unreliable.receive_cq()));
}

TEST(Retry, ReachesAPeerThatBecomesReadyInTime) {
  Endpoint sender({.connection = {.timeout = 16}});  // Eight tries, 0.27 s apart.
  Endpoint receiver;
  sender.connect(receiver.address());
  sender.post({.local = {sender.stage(pattern(3000))}});
  EXPECT_TRUE(is_empty(sender.send_cq()));
  receiver.connect(sender.address());
  receiver.post_receive({receiver.sge(3000)});

  EXPECT_TRUE(succeeded(sender.next_send(), IBV_WC_SEND));
  EXPECT_TRUE(received(receiver.next_receive(), 3000));
  EXPECT_EQ(receiver.read(3000), pattern(3000));
}

TEST(Retry, NeverGivesUpWithATimeoutOfZero) {
  Endpoint sender({.connection = {.timeout = 0, .retry_count = 0}});
  const Endpoint receiver;
  sender.connect(receiver.address());
  sender.post({});
  outlast_short_timers();
  EXPECT_TRUE(is_empty(sender.send_cq()));
  EXPECT_EQ(sender.state(), IBV_QPS_RTS);
}

}  // namespace
}  // namespace verbena::test
