// Errors between two living processes.

#include "support/assertions.h"
#include "support/clock.h"
#include "support/process.h"

namespace verbena::test {
namespace {

TEST(FailureAcrossProcesses, AWrongKeyFailsBothQpsAndWakesTheTarget) {
  Process peer([](const Channel& test) {
    const Endpoint target = connect_over(test);
    target.post_receive({}, 7);
    EXPECT_EQ(target.device().next_event(), (Event{IBV_EVENT_QP_ACCESS_ERR, target.qp()}));
    EXPECT_EQ(target.state(), IBV_QPS_ERR);
    EXPECT_TRUE(flushed(target.next_receive(), 7));
    EXPECT_EQ(target.read(24), pattern(8) + zeros(16));
  });
  const Endpoint writer = connect_over(peer);
  const ibv_sge data = writer.stage(pattern(8));
  writer.post({IBV_WR_RDMA_WRITE, {data}, writer.peer_memory(0), 1});
  writer.post({IBV_WR_RDMA_WRITE, {data}, stale(writer.peer_memory(8)), 2});
  writer.post({IBV_WR_RDMA_WRITE, {data}, writer.peer_memory(16), 3});
  EXPECT_TRUE(succeeded(writer.next_send(), IBV_WC_RDMA_WRITE, 1));
  EXPECT_TRUE(failed(writer.next_send(), IBV_WC_REM_ACCESS_ERR, 2));
  EXPECT_TRUE(flushed(writer.next_send(), 3));
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(FailureAcrossProcesses, AShortReceiveFailsBothSides) {
  Process peer([](const Channel& test) {
    const Endpoint receiver = connect_over(test);
    receiver.post_receive({receiver.sge(99)});
    EXPECT_TRUE(failed(receiver.next_receive(), IBV_WC_LOC_LEN_ERR));
    EXPECT_EQ(receiver.read(1, 99), zeros(1));
  });
  const Endpoint sender = connect_over(peer);
  EXPECT_EQ(sender.execute({.local = {sender.stage(pattern(100))}}), IBV_WC_REM_INV_REQ_ERR);
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(FailureAcrossProcesses, RnrRetriesRunOutAgainstAPassiveTarget) {
  Process peer(passive_target);
  const Endpoint sender = connect_over(peer, {.connection = {.rnr_retry = 2}});
  EXPECT_EQ(sender.execute({}), IBV_WC_RNR_RETRY_EXC_ERR);
  peer.notify();
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(FailureAcrossProcesses, RetriesRunOutAgainstAQpThatWasDestroyed) {
  Process peer([](const Channel& test) {
    Endpoint target = connect_over(test);
    target.destroy_qp();
    test.meet();
    test.await();
  });
  const Endpoint sender = connect_over(peer, {.connection = kImpatient});
  peer.meet();
  EXPECT_EQ(sender.execute({}), IBV_WC_RETRY_EXC_ERR);
  peer.notify();
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(FailureAcrossProcesses, ASendThatWaitsForAReceiveHoldsUpNoOtherQp) {
  constexpr std::size_t kSize = 4 << 20;
  Process peer([](const Channel& test) {
    const Endpoint late = connect_over(test, {.buffer_size = kSize});
    passive_target(test);
    late.post_receive({late.sge(kSize)});
    EXPECT_TRUE(received(late.next_receive(), kSize));
    EXPECT_EQ(late.read(kSize), pattern(kSize));
  });
  const Endpoint stuck = connect_over(peer, {.buffer_size = kSize});
  const Endpoint moving = connect_over(peer);
  stuck.post({.local = {stuck.stage(pattern(kSize))}});
  for (int i = 0; i < 100; ++i) {
    ASSERT_EQ(moving.execute({IBV_WR_RDMA_READ, {moving.sge(60000)}, moving.peer_memory()}),
              IBV_WC_SUCCESS);
  }
  EXPECT_TRUE(is_empty(stuck.send_cq()));
  peer.notify();
  EXPECT_TRUE(succeeded(stuck.next_send(), IBV_WC_SEND));
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(StoppedPeer, CausesNoTimeoutAndHoldsUpNoOtherPeer) {
  Process stopped(passive_target);
  Process running(passive_target);
  const Endpoint waiting = connect_over(stopped, {.connection = kImpatient});
  const Endpoint moving = connect_over(running);
  stopped.stop();
  // More than the link holds.
  for (std::uint64_t id = 0; id < 40; ++id) {
    waiting.post({IBV_WR_RDMA_WRITE, {waiting.sge(60000)}, waiting.peer_memory(), id});
  }
  EXPECT_EQ(moving.execute({.opcode = IBV_WR_RDMA_WRITE}), IBV_WC_SUCCESS);
  outlast_short_timers();
  EXPECT_TRUE(is_empty(waiting.send_cq()));

  stopped.resume();
  for (std::uint64_t id = 0; id < 40; ++id) {
    EXPECT_TRUE(succeeded(waiting.next_send(), IBV_WC_RDMA_WRITE, id));
  }
  for (Process* peer : {&stopped, &running}) {
    peer->notify();
    EXPECT_TRUE(peer->exits_cleanly());
  }
}

TEST(StoppedPeer, DoesNotHoldUpDatagramsForEver) {
  Process peer([](const Channel& test) {
    const Endpoint receiver = connect_over(test, {.type = IBV_QPT_UD});
    test.await();
  });
  const Endpoint sender = connect_over(peer, {.type = IBV_QPT_UD});
  peer.stop();
  for (int i = 0; i < 2000; ++i) {
    ASSERT_EQ(sender.execute({.local = {sender.sge(1024)}}), IBV_WC_SUCCESS);
  }
  peer.kill();
}

}  // namespace
}  // namespace verbena::test
