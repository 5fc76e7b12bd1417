// Peers that are killed, or that leave without a word.
#include <unistd.h>

#include <chrono>
#include <iostream>

#include "support/assertions.h"
#include "support/clock.h"
#include "support/process.h"
#include "support/procfs.h"

namespace verbena::test {
namespace {

constexpr std::size_t kBulk = 4 << 20;

// Its own timeouts would take hours, so only noticing the death can end a request.
const Options& survivor_options() {
  static const Options options{.buffer_size = kBulk, .connection = {.timeout = 30}};
  return options;
}

// Checks on destruction that this process and the machine are as they were.
class KilledPeer : public testing::TestWithParam<ibv_wr_opcode> {
 protected:
  void TearDown() override {
    EXPECT_EQ(open_descriptors(), descriptors_);
    EXPECT_EQ(link_memory_bytes(), 0U);
    EXPECT_EQ(fabric_names(), std::set<std::string>{});
  }

 private:
  const std::set<int> descriptors_ = open_descriptors();
};
INSTANTIATE_TEST_SUITE_P(, KilledPeer, testing::Values(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ),
                         [](const auto& instance) {
                           return instance.index == 0 ? "Write" : "Read";
                         });

TEST_P(KilledPeer, InMidTransferFailsTheRequesterAtOnce) {
  Process peer([](const Channel& test) {
    const Endpoint target = connect_over(test, {.buffer_size = kBulk});
    test.await();
  });
  const Endpoint survivor = connect_over(peer, survivor_options());
  const Request bulk{GetParam(), {survivor.sge(kBulk)}, survivor.peer_memory()};
  ASSERT_EQ(survivor.execute(bulk), IBV_WC_SUCCESS);
  for (int i = 0; i < 60; ++i) survivor.post(bulk);
  survivor.post({});  // It finds no receive, so something is outstanding whatever the timing.
  survivor.post({.id = 1});

  const auto killed = std::chrono::steady_clock::now();
  peer.kill();
  ibv_wc completion = survivor.next_send();
  while (completion.status == IBV_WC_SUCCESS) completion = survivor.next_send();
  const std::chrono::duration<double, std::milli> delay = std::chrono::steady_clock::now() - killed;
  std::cout << "From kill -9 to the error completion: " << delay.count() << " ms\n";

  EXPECT_TRUE(failed(completion, IBV_WC_RETRY_EXC_ERR));
  while (completion.wr_id != 1) {
    completion = survivor.next_send();
    EXPECT_EQ(completion.status, IBV_WC_WR_FLUSH_ERR);
  }
  EXPECT_EQ(survivor.state(), IBV_QPS_ERR);
}

TEST_P(KilledPeer, InMidTransferLeavesItsTargetUntroubledUntilThatPosts) {
  Process peer([](const Channel& test) {
    const auto opcode = test.receive<ibv_wr_opcode>();
    const Endpoint requester = connect_over(test, {.buffer_size = kBulk});
    const Request bulk{opcode, {requester.sge(kBulk)}, requester.peer_memory()};
    requester.post(bulk);
    ASSERT_EQ(requester.execute(bulk), IBV_WC_SUCCESS);
    test.notify();
    while (requester.execute(bulk) == IBV_WC_SUCCESS) {
    }
  });
  peer.send(GetParam());
  const Endpoint survivor = connect_over(peer, survivor_options());
  survivor.post_receive({}, 7);
  peer.await();
  peer.kill();

  outlast_short_timers();
  EXPECT_EQ(survivor.state(), IBV_QPS_RTS);
  EXPECT_FALSE(survivor.device().has_event());
  EXPECT_TRUE(is_empty(survivor.receive_cq()));
  EXPECT_EQ(survivor.execute({}), IBV_WC_RETRY_EXC_ERR);
  EXPECT_TRUE(flushed(survivor.next_receive(), 7));
}

TEST(DeadPeer, WakesASurvivorThatSleepsOnItsChannel) {
  Process peer(passive_target);
  const Endpoint survivor =
      connect_over(peer, {.with_channel = true, .connection = {.timeout = 30}});
  peer.stop();
  ASSERT_EQ(ibv_req_notify_cq(survivor.send_cq(), 0), 0);
  survivor.post({.opcode = IBV_WR_RDMA_WRITE});
  peer.kill();
  EXPECT_EQ(next_notified_cq(survivor.channel()), survivor.send_cq());
  EXPECT_TRUE(failed(survivor.next_send(), IBV_WC_RETRY_EXC_ERR));
}

TEST(DeadPeer, CostsALongLivedSurvivorNothingOnceItsQpIsGone) {
  const auto device = std::make_shared<Device>();
  const auto outlive_a_peer = [&] {
    Process peer(passive_target);
    const Endpoint survivor = connect_over(peer, {.device = device});
    EXPECT_EQ(survivor.execute({.opcode = IBV_WR_RDMA_WRITE}), IBV_WC_SUCCESS);
    EXPECT_GT(link_memory_bytes(), 0U);
    peer.kill();
  };
  const Endpoint resident({.device = device});
  const std::set<int> descriptors = open_descriptors();
  for (int i = 0; i < 10; ++i) outlive_a_peer();
  EXPECT_TRUE(
      eventually([&] { return link_memory_bytes() == 0 && open_descriptors() == descriptors; }));
}

TEST(ExitingPeer, ThatTookItsCompletionLeavesTheSenderWithSuccess) {
  for (int round = 0; round < 10; ++round) {
    Process peer([](const Channel& test) {
      const Endpoint receiver = connect_over(test);
      receiver.post_receive({receiver.sge(8)});
      test.notify();
      _exit(receiver.next_receive().status);
    });
    const Endpoint sender = connect_over(peer);
    peer.await();
    sender.post({.local = {sender.sge(8)}});
    EXPECT_TRUE(peer.exits_cleanly());
    EXPECT_TRUE(succeeded(sender.next_send(), IBV_WC_SEND));
  }
}

TEST(ExitingPeer, HasDeliveredTheDatagramWhoseCompletionItTook) {
  Process peer([](const Channel& test) {
    const Endpoint sender = connect_over(test, {.type = IBV_QPT_UD});
    test.await();
    _exit(sender.execute({.local = {sender.stage(pattern(8))}}));
  });
  const Endpoint receiver = connect_over(peer, {.type = IBV_QPT_UD});
  receiver.post_receive({receiver.sge(100)});
  peer.notify();
  EXPECT_TRUE(peer.exits_cleanly());
  EXPECT_TRUE(received(receiver.next_receive(), kGrhSize + 8));
  EXPECT_EQ(receiver.read(8, kGrhSize), pattern(8));
}

TEST(ExitingPeer, MayLeaveEverythingOpenUnderTraffic) {
  Process peer([](const Channel& test) {
    const Endpoint target = connect_over(test);
    test.await();
    std::exit(0);  // NOLINT(concurrency-mt-unsafe): that is the point.
  });
  const Endpoint writer = connect_over(peer, survivor_options());
  const Request write{IBV_WR_RDMA_WRITE, {writer.sge(60000)}, writer.peer_memory()};
  ASSERT_EQ(writer.execute(write), IBV_WC_SUCCESS);
  peer.notify();
  ibv_wc_status status = IBV_WC_SUCCESS;
  while (status == IBV_WC_SUCCESS) status = writer.execute(write);
  EXPECT_EQ(status, IBV_WC_RETRY_EXC_ERR);
  EXPECT_TRUE(peer.exits_cleanly());
}

}  // namespace
}  // namespace verbena::test
