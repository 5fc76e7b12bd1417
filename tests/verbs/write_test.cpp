// RDMA writes, with and without immediate data.
#include <arpa/inet.h>

#include "support/assertions.h"
#include "support/transports.h"

namespace verbena::test {
namespace {

class Write : public TransportTest {};
VERBENA_TEST_ON(Write, through_both_apis({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_XRC_SEND}));

TEST_P(Write, ChangesExactlyItsRangeAndConsumesNoReceive) {
  const auto [writer, target] = make_pair({.buffer_size = 2 << 20});
  for (const std::uint32_t size : {1, 8, 1023, 1024, 1025, 65537, (1 << 20) + 1}) {
    writer.post(
        {IBV_WR_RDMA_WRITE, {writer.stage(pattern(size, size))}, writer.peer_memory(3), size});
    EXPECT_TRUE(succeeded(writer.next_send(), IBV_WC_RDMA_WRITE, size));
    ASSERT_TRUE(delivers(writer, target));
    EXPECT_EQ(target.read(size + 6), zeros(3) + pattern(size, size) + zeros(3));
  }
}

TEST_P(Write, GathersFromSeveralEntries) {
  const auto [writer, target] = make_pair();
  const SgeList pieces{writer.stage(pattern(1500, 1), 9000), writer.stage(pattern(1, 2), 0),
                       writer.stage(pattern(700, 3), 4000)};
  EXPECT_EQ(writer.execute({IBV_WR_RDMA_WRITE, pieces, writer.peer_memory()}), IBV_WC_SUCCESS);
  ASSERT_TRUE(delivers(writer, target));
  EXPECT_EQ(target.read(2201), pattern(1500, 1) + pattern(1, 2) + pattern(700, 3));
}

TEST_P(Write, TakesInlineDataFromUnregisteredMemoryAtOnce) {
  const auto [writer, target] = make_pair();
  const Pages unregistered(64);
  unregistered.write(pattern(64));
  writer.post({.opcode = IBV_WR_RDMA_WRITE,
               .local = {{unregistered.address(), 64, 0}},
               .remote = writer.peer_memory(),
               .flags = IBV_SEND_INLINE});
  unregistered.write(zeros(64));
  ASSERT_TRUE(delivers(writer, target));
  EXPECT_EQ(target.read(64), pattern(64));
}

TEST_P(Write, NeedsNoKeyWhenEmpty) {
  const auto [writer, target] = make_pair();
  EXPECT_EQ(writer.execute({.opcode = IBV_WR_RDMA_WRITE}), IBV_WC_SUCCESS);
  EXPECT_TRUE(delivers(writer, target));
}

TEST_P(Write, WithImmediateConsumesAReceiveButLeavesItsBufferAlone) {
  const auto [writer, target] = make_pair();
  target.post_receive({target.sge(100, 10000)}, 7);
  writer.post({.opcode = IBV_WR_RDMA_WRITE_WITH_IMM,
               .local = {writer.stage(pattern(3000))},
               .remote = writer.peer_memory(),
               .immediate = htonl(42)});

  EXPECT_TRUE(succeeded(writer.next_send(), IBV_WC_RDMA_WRITE));
  const ibv_wc arrived = target.next_receive();
  EXPECT_TRUE(succeeded(arrived, IBV_WC_RECV_RDMA_WITH_IMM, 7));
  EXPECT_EQ(arrived.byte_len, 3000U);
  EXPECT_NE(arrived.wc_flags & IBV_WC_WITH_IMM, 0U);
  EXPECT_EQ(ntohl(arrived.imm_data), 42U);
  EXPECT_EQ(target.read(3000), pattern(3000));
  EXPECT_EQ(target.read(100, 10000), zeros(100));
}

TEST_P(Write, WithImmediateNeedsNoDataKeyOrReceiveBuffer) {
  const auto [writer, target] = make_pair();
  target.post_receive({});
  EXPECT_EQ(writer.execute({.opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .immediate = 5}), IBV_WC_SUCCESS);
  const ibv_wc arrived = target.next_receive();
  EXPECT_TRUE(succeeded(arrived, IBV_WC_RECV_RDMA_WITH_IMM));
  EXPECT_EQ(arrived.byte_len, 0U);
  EXPECT_EQ(arrived.imm_data, 5U);
}

TEST_P(Write, ReachesTheLastByteOfARegion) {
  const auto [writer, target] = make_pair();
  const Buffer region(target.pd(), 100);
  EXPECT_EQ(writer.execute({IBV_WR_RDMA_WRITE, {writer.stage(pattern(10))}, region.remote(90)}),
            IBV_WC_SUCCESS);
  ASSERT_TRUE(delivers(writer, target));
  EXPECT_EQ(region.read(100), zeros(90) + pattern(10));
}

}  // namespace
}  // namespace verbena::test
