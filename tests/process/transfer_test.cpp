// Every operation between two processes.

#include <array>
#include <atomic>

#include "support/assertions.h"
#include "support/build_kind.h"
#include "support/exchanges.h"
#include "support/process.h"
#include "support/transports.h"
#include "support/window.h"

namespace verbena::test {
namespace {

Options options_for(Transport transport) {
  return {.type = transport.type, .api = transport.api, .buffer_size = 8 << 20};
}

// The other end of a parameterised test.
Endpoint accept_transport(const Channel& test) {
  return connect_over(test, counterpart(options_for(test.receive<Transport>())));
}

class BetweenProcesses : public TransportTest {
 protected:
  static Endpoint connect_to(const Process& peer) {
    peer.send(GetParam());
    return connect_over(peer, options_for(GetParam()));
  }
};

class SendBetweenProcesses : public BetweenProcesses {};
VERBENA_TEST_ON(SendBetweenProcesses,
                through_both_apis({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND}));

// The last is larger than all of a link's memory.
std::vector<std::uint32_t> message_sizes(const Endpoint& endpoint) {
  if (endpoint.qp()->qp_type == IBV_QPT_UD) return {0, 1, 64, 1024};
  return {0, 1, 64, 1025, 65537, (3 << 20) + 1};
}

TEST_P(SendBetweenProcesses, DeliversEverySizeWithItsImmediate) {
  Process peer([](const Channel& test) {
    const Endpoint receiver = accept_transport(test);
    receive_each_size(receiver, message_sizes(receiver), test);
  });
  const Endpoint sender = connect_to(peer);
  send_each_size(sender, message_sizes(sender), peer);
  EXPECT_TRUE(peer.exits_cleanly());
}

class OneSidedBetweenProcesses : public BetweenProcesses {};
VERBENA_TEST_ON(OneSidedBetweenProcesses, through_both_apis({IBV_QPT_RC, IBV_QPT_XRC_SEND}));

TEST_P(OneSidedBetweenProcesses, CompletesWhileTheTargetMakesNoCalls) {
  constexpr std::size_t kSize = (3 << 20) + 1;
  Process peer([](const Channel& test) {
    const Endpoint target = accept_transport(test);
    test.await();
    EXPECT_EQ(target.state(), IBV_QPS_RTS);
    EXPECT_EQ(target.read(kSize + 9), word(7) + pattern(kSize) + zeros(1));
    EXPECT_TRUE(is_empty(target.receive_cq()));
  });
  const Endpoint self = connect_to(peer);
  const Remote bulk = self.peer_memory(8);
  EXPECT_EQ(self.execute({IBV_WR_RDMA_WRITE, {self.stage(pattern(kSize))}, bulk}), IBV_WC_SUCCESS);
  EXPECT_EQ(self.execute({IBV_WR_RDMA_READ, {self.sge(kSize, kSize)}, bulk}), IBV_WC_SUCCESS);
  EXPECT_EQ(self.read(kSize, kSize), pattern(kSize));
  EXPECT_EQ(self.execute(fetch_add(self, self.peer_memory(), 42)), IBV_WC_SUCCESS);
  EXPECT_EQ(self.execute({.opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
                          .local = {self.sge(8)},
                          .remote = self.peer_memory(),
                          .compare_or_add = 42,
                          .swap = 7}),
            IBV_WC_SUCCESS);
  EXPECT_EQ(self.read(8), word(42));
  peer.notify();
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(AcrossProcesses, PlacementOperationsAndAnInvalidationReachAPassiveTarget) {
  Process peer([](const Channel& test) {
    const Endpoint owner =
        connect_over(test, {.buffer_access = kFullAccess | kAccessFlushGlobal,
                            .connection = {.access = kRemoteAccess | kAccessFlushGlobal}});
    const BoundWindow window = bind_window(owner);
    owner.post_receive({}, 1);
    owner.post_receive({}, 2);
    test.send(window.remote);
    test.await();
    EXPECT_TRUE(succeeded(owner.next_receive(), IBV_WC_RECV_RDMA_WITH_IMM, 1));
    EXPECT_EQ(owner.next_receive().invalidated_rkey, window.remote.key);
    EXPECT_EQ(owner.device().next_event(), (Event{IBV_EVENT_QP_ACCESS_ERR, owner.qp()}));
    EXPECT_EQ(owner.read(16), pattern(8) + word(5));
  });
  const Endpoint self = connect_over(
      peer, {.api = Api::kWorkRequest,
             .send_ops = IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_SEND_WITH_INV |
                         IBV_QP_EX_WITH_ATOMIC_WRITE | kQpWithFlush});
  const auto window = peer.receive<Remote>();
  const Request write{IBV_WR_RDMA_WRITE_WITH_IMM, {self.stage(pattern(8))}, window};
  EXPECT_EQ(self.execute(write), IBV_WC_SUCCESS);
  EXPECT_EQ(self.execute({IBV_WR_ATOMIC_WRITE, {self.stage(word(5))}, self.peer_memory(8)}),
            IBV_WC_SUCCESS);
  EXPECT_EQ(self.execute({.opcode = kWrFlush, .remote = self.peer_memory(), .flush_length = 16}),
            IBV_WC_SUCCESS);
  EXPECT_EQ(self.execute({.opcode = IBV_WR_SEND_WITH_INV, .key = window.key}), IBV_WC_SUCCESS);
  EXPECT_EQ(self.execute({IBV_WR_ATOMIC_WRITE, {self.sge(8)}, window}), IBV_WC_REM_ACCESS_ERR);
  peer.notify();
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(AcrossProcesses, TheLastByteOfAWriteLandsLast) {
  if (kUnderThreadSanitizer) GTEST_SKIP() << "spinning on memory is a race by design";
  static constexpr std::array<std::size_t, 4> kSizes = {9, 200, 5000, 300000};
  constexpr std::uint32_t kRounds = 200;
  Process peer([](const Channel& test) {
    const Endpoint target = connect_over(test, {.buffer_size = kSizes.back()});
    for (std::uint32_t round = 0; round < kRounds; ++round) {
      const std::size_t size = kSizes.at(round % kSizes.size());
      target.buffer().write(zeros(size));
      test.notify();
      const std::atomic_ref last(target.buffer().data()[size - 1]);
      while (last.load(std::memory_order_acquire) == 0) {
      }
      const Bytes seen = target.read(size);
      ASSERT_EQ(seen, pattern(size, round));
    }
    test.await();
  });
  const Endpoint writer = connect_over(peer, {.buffer_size = kSizes.back()});
  for (std::uint32_t round = 0; round < kRounds; ++round) {
    const ibv_sge data = writer.stage(pattern(kSizes.at(round % kSizes.size()), round));
    peer.await();
    ASSERT_EQ(writer.execute({IBV_WR_RDMA_WRITE, {data}, writer.peer_memory()}), IBV_WC_SUCCESS);
  }
  peer.notify();
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(AcrossProcesses, RemoteAtomicsAndTheTargetsOwnLoseNothingToEachOther) {
  constexpr std::uint64_t kRemoteAdds = 2000;
  Process peer([](const Channel& test) {
    const Endpoint target = connect_over(test);
    const std::atomic_ref counter(*reinterpret_cast<std::uint64_t*>(target.buffer().data()));
    std::uint64_t own_adds = 1;
    while (counter.fetch_add(kRemoteAdds + 1) % (kRemoteAdds + 1) != kRemoteAdds) ++own_adds;
    EXPECT_EQ(counter, own_adds * (kRemoteAdds + 1) + kRemoteAdds);
    test.await();
  });
  const Endpoint adder = connect_over(peer);
  for (std::uint64_t i = 0; i < kRemoteAdds; ++i) {
    Request add = fetch_add(adder, adder.peer_memory(), 1);
    add.flags = i % 50 == 49 ? unsigned{IBV_SEND_SIGNALED} : 0U;
    adder.post(add);
    if (add.flags != 0) {
      ASSERT_TRUE(succeeded(adder.next_send(), IBV_WC_FETCH_ADD));
    }
  }
  peer.notify();
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(AcrossProcesses, NoWakeUpIsLostWhenBothSleepForEachMessage) {
  Process peer([](const Channel& test) {
    play_by_events(connect_over(test, {.with_channel = true}), false);
  });
  play_by_events(connect_over(peer, {.with_channel = true}), true);
  EXPECT_TRUE(peer.exits_cleanly());
}

}  // namespace
}  // namespace verbena::test
