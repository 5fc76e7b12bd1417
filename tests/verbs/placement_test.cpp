// Atomic write and flush, the operations of the memory placement extensions.

#include "support/assertions.h"

namespace verbena::test {
namespace {

class Placement : public testing::Test {
 protected:
  [[nodiscard]] Request atomic_write(Remote remote) const {
    return {IBV_WR_ATOMIC_WRITE, {writer.stage(pattern(8))}, remote};
  }

  void expect_access_error(const Request& request) const {
    EXPECT_EQ(writer.execute(request), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(target.device().next_event(), (Event{IBV_EVENT_QP_ACCESS_ERR, target.qp()}));
  }

  Pair pair = connected_pair(
      {.api = Api::kWorkRequest,
       .send_ops = IBV_QP_EX_WITH_ATOMIC_WRITE | kQpWithFlush | IBV_QP_EX_WITH_RDMA_WRITE |
                   IBV_QP_EX_WITH_SEND,
       .buffer_access = kFullAccess | kAccessFlushGlobal,
       .connection = {.access = kRemoteAccess | kAccessFlushGlobal | kAccessFlushPersistent}});
  const Endpoint& writer = pair.requester;
  const Endpoint& target = pair.responder;
};

TEST_F(Placement, AtomicWriteStoresEightBytesThatWereTakenAtPosting) {
  writer.post(atomic_write(writer.peer_memory(8)));
  writer.buffer().write(zeros(8));
  EXPECT_TRUE(succeeded(writer.next_send(), IBV_WC_ATOMIC_WRITE));
  EXPECT_EQ(target.read(24), zeros(8) + pattern(8) + zeros(8));
  EXPECT_TRUE(delivers(writer, target));
}

TEST_F(Placement, AtomicWriteIsAnInvalidRequestWhenMisaligned) {
  EXPECT_EQ(writer.execute(atomic_write(writer.peer_memory(4))), IBV_WC_REM_INV_REQ_ERR);
  EXPECT_EQ(target.device().next_event(), (Event{IBV_EVENT_QP_REQ_ERR, target.qp()}));
  EXPECT_EQ(target.read(16), zeros(16));
}

TEST_F(Placement, AtomicWriteNeedsTheRightToWrite) {
  const Buffer region(target.pd(), 8, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ);
  expect_access_error(atomic_write(region.remote()));
  EXPECT_EQ(region.read(8), zeros(8));
}

TEST_F(Placement, FlushCompletesOnceEarlierWritesAreVisible) {
  writer.post({IBV_WR_RDMA_WRITE, {writer.stage(pattern(30000))}, writer.peer_memory()});
  writer.post({.opcode = kWrFlush, .remote = writer.peer_memory(), .flush_length = 30000});
  EXPECT_TRUE(succeeded(writer.next_send(), IBV_WC_RDMA_WRITE));
  EXPECT_TRUE(succeeded(writer.next_send(), kWcFlush));
  EXPECT_EQ(target.read(30000), pattern(30000));
  EXPECT_TRUE(delivers(writer, target));
}

TEST_F(Placement, FlushNeedsTheRightForItsType) {
  expect_access_error({.opcode = kWrFlush,
                       .remote = writer.peer_memory(),
                       .flush_length = 8,
                       .flush_type = kFlushPersistent});
}

TEST_F(Placement, FlushIsRefusedByARegionWithoutFlushRights) {
  const Buffer region(target.pd(), 8);
  expect_access_error({.opcode = kWrFlush, .remote = region.remote(), .flush_length = 8});
}

TEST_F(Placement, FlushMustStayWithinItsRegion) {
  const Remote last_word = writer.peer_memory(target.buffer().size() - 8);
  expect_access_error({.opcode = kWrFlush, .remote = last_word, .flush_length = 9});
}

}  // namespace
}  // namespace verbena::test
