// The work-request API's batches, which are posted whole or not at all.

#include "support/assertions.h"

namespace verbena::test {
namespace {

class Batch : public testing::Test {
 protected:
  // Would show in the target's first word, and in the send CQ.
  [[nodiscard]] Request visible_write() const {
    return {IBV_WR_RDMA_WRITE, {writer.stage(pattern(8))}, writer.peer_memory()};
  }

  void expect_nothing_was_posted() const {
    EXPECT_TRUE(delivers(writer, target));
    EXPECT_EQ(target.read(8), zeros(8));
  }

  Pair pair = connected_pair({.api = Api::kWorkRequest, .capacity = {10, 64, 2, 2, 16}});
  const Endpoint& writer = pair.requester;
  const Endpoint& target = pair.responder;
  ibv_qp_ex* qp = writer.qp_ex();
  const std::uint32_t depth = query(writer.qp()).cap.max_send_wr;
};

TEST_F(Batch, RunsItsRequestsInOrderEachWithItsOwnIdAndFlags) {
  target.post_receive({target.sge(8, 100)});
  ibv_wr_start(qp);
  build(qp, {.opcode = IBV_WR_RDMA_WRITE,
             .local = {writer.stage(word(40), 8)},
             .remote = writer.peer_memory(),
             .id = 1,
             .flags = 0});
  build(qp, fetch_add(writer, writer.peer_memory(), 2));
  build(qp, {.local = {writer.sge(8)}, .id = 3, .flags = IBV_SEND_SIGNALED | IBV_SEND_FENCE});
  ASSERT_EQ(ibv_wr_complete(qp), 0);

  EXPECT_TRUE(succeeded(writer.next_send(), IBV_WC_FETCH_ADD, 0));
  EXPECT_TRUE(succeeded(writer.next_send(), IBV_WC_SEND, 3));
  EXPECT_TRUE(received(target.next_receive(), 8));
  EXPECT_EQ(target.read(8) + target.read(8, 100), word(42) + word(40));
}

TEST_F(Batch, MayBeEmpty) {
  ibv_wr_start(qp);
  EXPECT_EQ(ibv_wr_complete(qp), 0);
  expect_nothing_was_posted();
}

TEST_F(Batch, PostsNothingWhenAbortedAndGivesItsSlotsBack) {
  ibv_wr_start(qp);
  for (std::uint32_t i = 0; i < depth; ++i) build(qp, visible_write());
  ibv_wr_abort(qp);
  expect_nothing_was_posted();
}

TEST_F(Batch, PostsNothingWhenOneRequestIsBad) {
  const ibv_sge entry = writer.sge(8);
  ibv_wr_start(qp);
  build(qp, visible_write());
  build(qp, {.local = {entry, entry, entry}});
  build(qp, visible_write());
  EXPECT_EQ(ibv_wr_complete(qp), EINVAL);
  expect_nothing_was_posted();
}

TEST_F(Batch, PostsNothingWhenItDoesNotFitTheQueue) {
  ibv_wr_start(qp);
  for (std::uint32_t i = 0; i <= depth; ++i) build(qp, visible_write());
  EXPECT_EQ(ibv_wr_complete(qp), ENOMEM);
  expect_nothing_was_posted();
}

TEST_F(Batch, LeavesEarlierRequestsIntactWhenItOverflowsTheQueue) {
  // With no receive posted, this one stays in its slot.
  writer.post({.local = {writer.stage(pattern(16), 100)}, .flags = IBV_SEND_INLINE});
  ibv_wr_start(qp);
  for (std::uint32_t i = 0; i < 4 * depth; ++i) {
    build(qp, {.local = {writer.sge(16)}, .flags = IBV_SEND_INLINE});
  }
  EXPECT_EQ(ibv_wr_complete(qp), ENOMEM);
  target.post_receive({target.sge(16)});
  EXPECT_TRUE(received(target.next_receive(), 16));
  EXPECT_EQ(target.read(16), pattern(16));
}

TEST_F(Batch, MixesWithPostSendOnOneQp) {
  for (std::uint32_t i = 0; i < depth; ++i) {
    target.post_receive({target.sge(8, 8 * i)}, i);
    Request request{.local = {writer.stage(word(i), 8 * i)}, .id = i};
    EXPECT_EQ(i % 2 == 0 ? writer.try_post(request)
                         : try_post_send(writer.qp(), to_send_wr(request, IBV_QPT_RC)),
              0);
  }
  for (std::uint32_t i = 0; i < depth; ++i) {
    EXPECT_TRUE(succeeded(writer.next_send(), IBV_WC_SEND, i));
    EXPECT_TRUE(received(target.next_receive(), 8, i));
    EXPECT_EQ(target.read(8, 8 * i), word(i));
  }
}

TEST_F(Batch, IsOfferedOnlyByAQpCreatedWithSendOps) {
  EXPECT_EQ(&qp->qp_base, writer.qp());
  EXPECT_EQ(Endpoint().qp_ex(), nullptr);
}

using SoftBatch = Batch;

TEST_F(SoftBatch, RefusesAnOperationThatWasNotAskedForAtCreation) {
  EXPECT_EQ(
      writer.try_post({IBV_WR_ATOMIC_WRITE, {writer.stage(pattern(8))}, writer.peer_memory()}),
      EINVAL);
  EXPECT_TRUE(reason_mentions({"send_ops_flags"}));
  expect_nothing_was_posted();
}

TEST_F(SoftBatch, RefusesASetterWithNoRequest) {
  ibv_wr_start(qp);
  ibv_wr_set_sge(qp, writer.sge(8).lkey, writer.sge(8).addr, 8);
  EXPECT_EQ(ibv_wr_complete(qp), EINVAL);
  expect_nothing_was_posted();
}

TEST_F(SoftBatch, RefusesADatagramWithNoAddress) {
  const auto [sender, receiver] = connected_pair({.type = IBV_QPT_UD, .api = Api::kWorkRequest});
  ibv_wr_start(sender.qp_ex());
  ibv_wr_send(sender.qp_ex());
  ibv_wr_set_sge_list(sender.qp_ex(), 0, nullptr);
  EXPECT_EQ(ibv_wr_complete(sender.qp_ex()), EINVAL);
  EXPECT_TRUE(delivers(sender, receiver));
}

}  // namespace
}  // namespace verbena::test
