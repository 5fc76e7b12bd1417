// Many processes, many QPs and long messages.
#include <sys/resource.h>

#include <array>
#include <deque>
#include <iostream>

#include "support/assertions.h"
#include "support/build_kind.h"
#include "support/process.h"
#include "support/procfs.h"

namespace verbena::test {
namespace {

TEST(Scale, OneFabricHolds256Processes) {
  constexpr int kPeers = kUnderSanitizer ? 31 : 255;  // Each takes long to start under one.
  rlimit descriptors{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &descriptors), 0);
  descriptors.rlim_cur = descriptors.rlim_max;
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &descriptors), 0);

  const auto device = std::make_shared<Device>();
  std::deque<Process> peers;
  std::vector<Endpoint> spokes;
  spokes.reserve(kPeers);
  for (int i = 0; i < kPeers; ++i) peers.emplace_back(passive_target);
  for (const Process& peer : peers) spokes.push_back(connect_over(peer, {.device = device}));
  for (const Endpoint& spoke : spokes) {
    spoke.post(
        {IBV_WR_RDMA_WRITE, {spoke.stage(word(spoke.qp()->qp_num), 8)}, spoke.peer_memory()});
    spoke.post({IBV_WR_RDMA_READ, {spoke.sge(8)}, spoke.peer_memory()});
  }
  for (const Endpoint& spoke : spokes) {
    EXPECT_TRUE(succeeded(spoke.next_send(), IBV_WC_RDMA_WRITE));
    EXPECT_TRUE(succeeded(spoke.next_send(), IBV_WC_RDMA_READ));
    EXPECT_EQ(spoke.read(8), word(spoke.qp()->qp_num));
  }
  for (const Process& peer : peers) peer.notify();
  for (Process& peer : peers) EXPECT_TRUE(peer.exits_cleanly());
}

// Both sides run this: each QP sends one message, and receives one.
void run_16000_qps(const Channel& channel) {
  constexpr int kCount = 16000;
  const Device device;
  const Owned<ibv_cq> cq = device.create_cq(2 * kCount);
  std::vector<Owned<ibv_qp>> qps(kCount);
  std::array<std::uint32_t, kCount> numbers{};
  for (int i = 0; i < kCount; ++i) {
    qps[i] = own(device.try_create_qp(cq.get(), {1, 1, 1, 1, 0}));
    numbers.at(i) = qps[i]->qp_num;
  }
  channel.send(numbers);
  numbers = channel.receive<decltype(numbers)>();
  const ibv_ah_attr path = device.path();
  for (int i = 0; i < kCount; ++i) {
    bring_up(qps[i].get(), {.path = path, .qp_num = numbers.at(i)});
    ASSERT_EQ(try_post_receive(qps[i].get(), {}), 0);
  }
  channel.meet();
  for (const Owned<ibv_qp>& qp : qps) {
    ASSERT_EQ(try_post_send(qp.get(), {.opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED}), 0);
  }
  for (int i = 0; i < 2 * kCount; ++i) ASSERT_EQ(next_completion(cq.get()).status, IBV_WC_SUCCESS);

  const std::size_t link_memory = link_memory_bytes();
  EXPECT_GT(link_memory, 0U);
  EXPECT_LE(link_memory, 1U << 20U);
  channel.meet();
}

TEST(Scale, TwoProcessesRun16000QpsOverOneMebibyteOfLinkMemory) {
  Process peer(run_16000_qps);
  run_16000_qps(peer);
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(Scale, AQpCostsAtMost2KibBeyondItsQueues) {
  if (kUnderSanitizer) GTEST_SKIP() << "a sanitizer adds memory of its own";
  // In a process of its own, whose heap has no freed memory to reuse.
  Process peer([](const Channel& test) {
    const Endpoint first;
    const Address address = first.address();
    std::vector<Owned<ibv_qp>> qps(15000);
    const std::size_t before = resident_bytes();
    for (Owned<ibv_qp>& qp : qps) {
      qp = own(first.device().try_create_qp(first.send_cq(), {1, 1, 1, 1, 0}));
      bring_up(qp.get(), address);
    }
    test.send((resident_bytes() - before) / qps.size());
  });
  constexpr std::size_t kQueuesOfOneEntry = 256;
  const auto cost = peer.receive<std::size_t>();
  std::cout << "A connected QP with queues of one entry takes " << cost << " bytes\n";
  EXPECT_GT(cost, sizeof(ibv_qp));
  EXPECT_LE(cost, 2048 + kQueuesOfOneEntry);
  EXPECT_TRUE(peer.exits_cleanly());
}

// Both sides run this. One CQ serves both QPs, so its order shows which finished first.
void read_from_each_other(const Channel& channel) {
  // A sanitizer's shadow memory would take several times as much again.
  constexpr std::size_t kSize = kUnderSanitizer ? 128 << 20 : 1 << 30;
  constexpr std::size_t kMarkEvery = 1 << 20;
  constexpr int kRoundTrips = 8;
  const auto device = std::make_shared<Device>();
  const Owned<ibv_comp_channel> events = own(ibv_create_comp_channel(device->context()));
  const Owned<ibv_cq> cq = device->create_cq(kRoundTrips + 1, events.get());
  const Buffer source(device->pd(), kSize);
  const Buffer destination(device->pd(), kSize);
  for (std::size_t end = kMarkEvery; end <= kSize; end += kMarkEvery)
    source.write(word(end), end - 8);
  const Endpoint bulk = connect_over(channel, {.device = device, .cq = cq.get()});
  const Endpoint small =
      connect_over(channel, {.connection = {.max_rd_atomic = 1}, .device = device, .cq = cq.get()});
  channel.send(source.remote());

  bulk.post({IBV_WR_RDMA_READ, {destination.sge(kSize)}, channel.receive<Remote>(), 1});
  for (int i = 0; i < kRoundTrips; ++i) small.post(fetch_add(small, small.peer_memory(8), 1));
  for (int i = 0; i < kRoundTrips; ++i)
    EXPECT_TRUE(succeeded(next_completion(cq.get()), IBV_WC_FETCH_ADD));
  // A poller gives way to every other process, and so would crawl on a busy machine.
  EXPECT_TRUE(succeeded(sleep_for_completion(cq.get()), IBV_WC_RDMA_READ, 1));
  for (std::size_t end = kMarkEvery; end <= kSize; end += kMarkEvery) {
    ASSERT_EQ(destination.read(16, end - 16), zeros(8) + word(end));
  }
  channel.meet();
}

TEST(Scale, TwoProcessesReadAGibibyteFromEachOtherWhileAnotherQpKeepsMoving) {
  Process peer(read_from_each_other);
  read_from_each_other(peer);
  EXPECT_TRUE(peer.exits_cleanly());
}

}  // namespace
}  // namespace verbena::test
