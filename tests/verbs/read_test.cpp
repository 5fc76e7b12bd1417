// RDMA reads, and their order among other requests.

#include "support/assertions.h"
#include "support/transports.h"

namespace verbena::test {
namespace {

class Read : public TransportTest {};
VERBENA_TEST_ON(Read, through_both_apis({IBV_QPT_RC, IBV_QPT_XRC_SEND}));

TEST_P(Read, FetchesExactlyItsRangeAndConsumesNoReceive) {
  const auto [reader, target] = make_pair({.buffer_size = 2 << 20});
  for (const std::uint32_t size : {1, 8, 1023, 1024, 1025, 65537, (1 << 20) + 1}) {
    target.buffer().write(pattern(size + 1, size), 5);
    reader.post({IBV_WR_RDMA_READ, {reader.sge(size, 3)}, reader.peer_memory(5), size});
    const ibv_wc completion = reader.next_send();
    EXPECT_TRUE(succeeded(completion, IBV_WC_RDMA_READ, size));
    EXPECT_EQ(completion.byte_len, size);
    EXPECT_EQ(reader.read(size + 6), zeros(3) + pattern(size, size) + zeros(3));
  }
  EXPECT_TRUE(delivers(reader, target));
}

TEST_P(Read, ScattersToSeveralEntries) {
  const auto [reader, target] = make_pair();
  target.buffer().write(pattern(2201));
  const SgeList pieces{reader.sge(1500, 9000), reader.sge(1, 0), reader.sge(700, 4000)};
  EXPECT_EQ(reader.execute({IBV_WR_RDMA_READ, pieces, reader.peer_memory()}), IBV_WC_SUCCESS);
  EXPECT_EQ(reader.read(1500, 9000) + reader.read(1) + reader.read(700, 4000), pattern(2201));
}

TEST_P(Read, NeedsNoKeyWhenEmpty) {
  const auto [reader, target] = make_pair();
  EXPECT_EQ(reader.execute({.opcode = IBV_WR_RDMA_READ}), IBV_WC_SUCCESS);
  EXPECT_TRUE(delivers(reader, target));
}

TEST_P(Read, SeesAWriteThatWasPostedBeforeIt) {
  const auto [reader, target] = make_pair();
  reader.post({IBV_WR_RDMA_WRITE, {reader.stage(pattern(20000))}, reader.peer_memory()});
  reader.post({IBV_WR_RDMA_READ, {reader.sge(20000, 20000)}, reader.peer_memory()});
  EXPECT_TRUE(succeeded(reader.next_send(), IBV_WC_RDMA_WRITE));
  EXPECT_TRUE(succeeded(reader.next_send(), IBV_WC_RDMA_READ));
  EXPECT_EQ(reader.read(20000, 20000), pattern(20000));
}

TEST_P(Read, IsFinishedBeforeAFencedSendTakesItsData) {
  constexpr std::size_t kSize = 1 << 20;
  const auto [reader, target] = make_pair({.buffer_size = 2 * kSize});
  target.buffer().write(pattern(kSize));
  target.post_receive({target.sge(100, kSize)});
  reader.post({IBV_WR_RDMA_READ, {reader.sge(kSize)}, reader.peer_memory()});
  reader.post({.local = {reader.sge(100, kSize - 100)}, .flags = IBV_SEND_FENCE});
  EXPECT_TRUE(received(target.next_receive(), 100));
  EXPECT_EQ(target.read(100, kSize), target.read(100, kSize - 100));
}

TEST_P(Read, WaitsItsTurnWhenMoreArePostedThanMayBeOutstanding) {
  constexpr std::uint32_t kCount = 32;
  const auto [reader, target] =
      make_pair({.connection = {.max_rd_atomic = 2, .max_dest_rd_atomic = 2}});
  target.buffer().write(pattern(kCount * 1500));
  for (std::uint32_t i = 0; i < kCount; ++i) {
    reader.post({IBV_WR_RDMA_READ, {reader.sge(1500, i * 1500)}, reader.peer_memory(i * 1500), i});
  }
  for (std::uint32_t i = 0; i < kCount; ++i) {
    EXPECT_TRUE(succeeded(reader.next_send(), IBV_WC_RDMA_READ, i));
  }
  EXPECT_EQ(reader.read(kCount * 1500), pattern(kCount * 1500));
}

TEST_P(Read, CompletesBeforeASendThatWasPostedAfterIt) {
  constexpr std::size_t kSize = 1 << 20;
  const auto [reader, target] = make_pair({.buffer_size = kSize});
  target.post_receive({});
  reader.post({IBV_WR_RDMA_READ, {reader.sge(kSize)}, reader.peer_memory()});
  reader.post({.opcode = IBV_WR_SEND});
  EXPECT_TRUE(succeeded(reader.next_send(), IBV_WC_RDMA_READ));
  EXPECT_TRUE(succeeded(reader.next_send(), IBV_WC_SEND));
}

TEST_P(Read, CrossesTheEndOfThePsnSpace) {
  const auto [reader, target] = make_pair({.connection = {.psn = 0xfffffe}});
  target.buffer().write(pattern(5000));
  EXPECT_EQ(reader.execute({IBV_WR_RDMA_READ, {reader.sge(5000)}, reader.peer_memory()}),
            IBV_WC_SUCCESS);
  EXPECT_EQ(reader.read(5000), pattern(5000));
  EXPECT_TRUE(delivers(reader, target));
}

// Programs set the flag on every request, and adapters ignore it where data comes in.
TEST(InlineRead, IsAPlainReadThroughPostSend) {
  const auto [reader, target] = connected_pair();
  target.buffer().write(pattern(1000));
  Request request{IBV_WR_RDMA_READ, {reader.sge(1000)}, reader.peer_memory()};
  request.flags |= IBV_SEND_INLINE;
  EXPECT_EQ(reader.execute(request), IBV_WC_SUCCESS);
  EXPECT_EQ(reader.read(1000), pattern(1000));
}

TEST(InlineRead, IsRefusedInABatch) {
  const auto [reader, target] = connected_pair({.api = Api::kWorkRequest});
  Request request{IBV_WR_RDMA_READ, {reader.sge(8)}, reader.peer_memory()};
  request.flags |= IBV_SEND_INLINE;
  EXPECT_EQ(reader.try_post(request), EINVAL);
  EXPECT_TRUE(delivers(reader, target));
}

}  // namespace
}  // namespace verbena::test
