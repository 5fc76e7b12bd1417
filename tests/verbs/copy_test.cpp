// IBV_WR_DRIVER1, which on the software device is a local copy.
#include <infiniband/verbenadv.h>

#include "support/assertions.h"
#include "support/transports.h"

namespace verbena::test {
namespace {

class SoftCopy : public TransportTest {
 protected:
  void expect_refused(ibv_sge from, const Buffer& destination, Remote to) const {
    EXPECT_EQ(copier.execute({IBV_WR_DRIVER1, {from}, to}), IBV_WC_LOC_PROT_ERR);
    EXPECT_EQ(destination.read(destination.size()), zeros(destination.size()));
    EXPECT_EQ(copier.state(), is_reliable() ? IBV_QPS_ERR : IBV_QPS_SQE);
  }

  Pair pair = make_pair(
      {.send_ops = VERBENADV_QP_EX_WITH_COPY | IBV_QP_EX_WITH_SEND, .buffer_size = 1 << 20});
  const Endpoint& copier = pair.requester;
  const Endpoint& peer = pair.responder;
  const ibv_sge source = copier.stage(pattern(8));
};
VERBENA_TEST_ON(SoftCopy,
                through_both_apis({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND}));

TEST_P(SoftCopy, GathersIntoLocalMemoryAndSendsNothing) {
  const Buffer destination(copier.pd(), 200000, IBV_ACCESS_LOCAL_WRITE);
  const ibv_sge bulk = copier.stage(pattern(100000, 2), 500);
  copier.post({IBV_WR_DRIVER1, {bulk, source}, destination.remote(3), 5});
  EXPECT_TRUE(succeeded(copier.next_send(), IBV_WC_DRIVER1, 5));
  EXPECT_EQ(destination.read(100012), zeros(3) + pattern(100000, 2) + pattern(8) + zeros(1));
  EXPECT_TRUE(delivers(copier, peer));
}

TEST_P(SoftCopy, IsDoneBeforeALaterSendTakesItsData) {
  peer.post_receive({peer.sge(1000)});
  copier.post({IBV_WR_DRIVER1, {source}, copier.buffer().remote(1000)});
  copier.post({.local = {copier.sge(8, 1000)}});
  EXPECT_TRUE(received(peer.next_receive(), peer.header_size() + 8));
  EXPECT_EQ(peer.read(8, peer.header_size()), pattern(8));
}

TEST_P(SoftCopy, ChecksItsSourceKey) {
  const Buffer destination(copier.pd(), 100);
  expect_refused(stale(source), destination, destination.remote());
}

TEST_P(SoftCopy, ChecksItsDestinationKey) {
  const Buffer destination(copier.pd(), 100);
  expect_refused(source, destination, stale(destination.remote()));
}

TEST_P(SoftCopy, ChecksItsDestinationRange) {
  const Buffer destination(copier.pd(), 100);
  expect_refused(source, destination, destination.remote(93));
}

TEST_P(SoftCopy, NeedsLocalWriteAccessAtItsDestination) {
  const Buffer destination(copier.pd(), 100, IBV_ACCESS_REMOTE_READ);
  expect_refused(source, destination, destination.remote());
}

TEST_P(SoftCopy, StaysWithinItsProtectionDomain) {
  const Owned<ibv_pd> other = copier.device().create_pd();
  const Buffer destination(other.get(), 100);
  expect_refused(source, destination, destination.remote());
}

TEST(SoftCopyOrder, DoesNotOverwriteWhatAnEarlierSendStillNeeds) {
  const auto [copier, peer] = connected_pair();
  // With no receive posted, the send is repeated from its buffer until there is one.
  copier.post({.local = {copier.stage(pattern(100, 1))}});
  copier.post({IBV_WR_DRIVER1, {copier.stage(pattern(100, 2), 1000)}, copier.buffer().remote()});
  EXPECT_TRUE(is_empty(copier.send_cq()));
  peer.post_receive({peer.sge(100)});
  EXPECT_TRUE(succeeded(copier.next_send(), IBV_WC_SEND));
  EXPECT_TRUE(succeeded(copier.next_send(), IBV_WC_DRIVER1));
  EXPECT_TRUE(received(peer.next_receive(), 100));
  EXPECT_EQ(peer.read(100), pattern(100, 1));
  EXPECT_EQ(copier.read(100), pattern(100, 2));
}

TEST(SoftCopyOrder, SeesTheDataOfAnEarlierRead) {
  const auto [copier, peer] = connected_pair();
  peer.buffer().write(pattern(20000));
  copier.post({IBV_WR_RDMA_READ, {copier.sge(20000)}, copier.peer_memory()});
  copier.post({IBV_WR_DRIVER1, {copier.sge(20000)}, copier.buffer().remote(20000)});
  EXPECT_TRUE(succeeded(copier.next_send(), IBV_WC_RDMA_READ));
  EXPECT_TRUE(succeeded(copier.next_send(), IBV_WC_DRIVER1));
  EXPECT_EQ(copier.read(20000, 20000), pattern(20000));
}

}  // namespace
}  // namespace verbena::test
