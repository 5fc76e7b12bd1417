// What a forked child may do, and what that means for its parent.
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstdio>
#include <thread>

#include "support/assertions.h"
#include "support/build_kind.h"
#include "support/fork.h"
#include "support/process.h"

namespace verbena::test {
namespace {

TEST(Fork, LeavesTheParentsTrafficAndMemoryAlone) {
  const auto [writer, target] = connected_pair();
  target.buffer().write(pattern(8, 1));
  EXPECT_TRUE(passes_in_child([&owner = target] {
    EXPECT_EQ(owner.read(8), pattern(8, 1));
    owner.buffer().write(pattern(16, 2));
  }));
  const ibv_sge data = writer.stage(pattern(8, 3));
  EXPECT_EQ(writer.execute({IBV_WR_RDMA_WRITE, {data}, writer.peer_memory(8)}), IBV_WC_SUCCESS);
  EXPECT_EQ(target.read(16), pattern(8, 1) + pattern(8, 3));
}

TEST(Fork, LetsTheChildDestroyEverythingWithNoEffectOnTheParent) {
  Process peer(passive_target);
  auto self = std::make_unique<Endpoint>(connect_over(peer, {.with_channel = true}));
  ASSERT_EQ(ibv_req_notify_cq(self->send_cq(), 0), 0);
  self->post({.opcode = IBV_WR_RDMA_WRITE});
  await_readable(self->channel()->fd);

  EXPECT_TRUE(passes_in_child([&] { self.reset(); }));
  EXPECT_EQ(next_notified_cq(self->channel()), self->send_cq());
  EXPECT_TRUE(succeeded(self->next_send(), IBV_WC_RDMA_WRITE));
  EXPECT_EQ(self->execute({.opcode = IBV_WR_RDMA_WRITE}), IBV_WC_SUCCESS);
  peer.notify();
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(Fork, DoesNotHideTheParentsDeath) {
  Process peer([](const Channel& test) {
    const Endpoint target = connect_over(test);
    test.await();
    // The child lives until the test's end of the channel closes.
    if (fork() == 0) {
      test.notify();
      try {
        test.await();
      } catch (const std::runtime_error&) {
        _exit(0);
      }
    }
    pause();
  });
  const Endpoint survivor = connect_over(peer, {.connection = {.timeout = 30}});
  ASSERT_EQ(survivor.execute({.opcode = IBV_WR_RDMA_WRITE}), IBV_WC_SUCCESS);
  peer.meet();
  peer.kill();
  EXPECT_EQ(survivor.execute({.opcode = IBV_WR_RDMA_WRITE}), IBV_WC_RETRY_EXC_ERR);
}

// Children that use the device, and so start the library's thread.
class ActiveChild : public testing::Test {
 protected:
  void SetUp() override {
    if (kUnderThreadSanitizer) GTEST_SKIP() << "the sanitizer forbids threads in such a child";
  }

  // The child writes to a QP of its parent's.
  static void expect_to_reach_parent(bool inherits_context) {
    std::array<int, 2> sockets{};
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets.data()), 0);
    const Channel to_child{Descriptor(sockets[0])};
    const Channel to_parent{Descriptor(sockets[1])};
    Endpoint target;
    std::jthread acceptor([&] {
      target.connect(to_child.receive<Address>());
      to_child.notify();
    });
    const Address parent = target.address();
    EXPECT_TRUE(passes_in_child([&] {
      Endpoint writer({.device = inherits_context ? target.shared_device() : nullptr});
      writer.connect(parent);
      to_parent.send(writer.address());
      to_parent.await();
      EXPECT_EQ(writer.execute({IBV_WR_RDMA_WRITE, {writer.stage(pattern(8))}, parent.memory}),
                IBV_WC_SUCCESS);
    }));
    acceptor.join();
    EXPECT_EQ(target.read(8), pattern(8));
  }
};

TEST_F(ActiveChild, MayOpenTheDeviceAfresh) { expect_to_reach_parent(false); }

TEST_F(ActiveChild, MayAllocateOnAnInheritedContext) { expect_to_reach_parent(true); }

TEST_F(ActiveChild, FindsNoLockHeldByTheParentsOtherThreads) {
  if (kUnderSanitizer) GTEST_SKIP() << "the sanitizer's own locks do not survive such a fork";
  const auto device = std::make_shared<Device>();
  const auto exchange = [&] {
    const auto [sender, receiver] = connected_pair({.device = device});
    EXPECT_TRUE(delivers(sender, receiver));
  };
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) exchange();
  });
  for (int round = 0; round < 50; ++round) ASSERT_TRUE(passes_in_child(exchange));
}

}  // namespace
}  // namespace verbena::test
