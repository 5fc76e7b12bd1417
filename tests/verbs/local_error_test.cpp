// Requests and receives whose own buffers are at fault.

#include "support/assertions.h"
#include "support/transports.h"

namespace verbena::test {
namespace {

class LocalError : public TransportTest {
 protected:
  // The send fails without reaching the receiver, and takes the rest of its queue with it.
  void expect_protection_error(const SgeList& entries) const {
    receiver.post_receive({receiver.sge(1000)});
    sender.post({.local = entries, .id = 1, .flags = 0});
    sender.post({.local = {sender.sge(8)}, .id = 2});

    EXPECT_TRUE(failed(sender.next_send(), IBV_WC_LOC_PROT_ERR, 1));
    EXPECT_TRUE(flushed(sender.next_send(), 2));
    EXPECT_EQ(sender.state(), is_reliable() ? IBV_QPS_ERR : IBV_QPS_SQE);
    EXPECT_EQ(receiver.state(), IBV_QPS_RTS);
    EXPECT_TRUE(is_empty(receiver.receive_cq()));
    EXPECT_FALSE(receiver.device().has_event());
  }

  Pair pair = make_pair();
  const Endpoint& sender = pair.requester;
  const Endpoint& receiver = pair.responder;
};
VERBENA_TEST_ON(LocalError,
                through_post_send({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND}));

TEST_P(LocalError, FollowsAWrongKey) { expect_protection_error({stale(sender.sge(8))}); }

TEST_P(LocalError, FollowsAWrongKeyInALaterEntry) {
  expect_protection_error({sender.sge(8), stale(sender.sge(8))});
}

TEST_P(LocalError, FollowsARangeBeyondTheRegion) {
  const Buffer region(sender.pd(), 100);
  expect_protection_error({region.sge(100, 1)});
}

TEST_P(LocalError, FollowsARegionOfAnotherDomain) {
  const Owned<ibv_pd> other = sender.device().create_pd();
  const Buffer region(other.get(), 100);
  expect_protection_error({region.sge(100)});
}

TEST_P(LocalError, FollowsADeregisteredRegion) {
  const ibv_sge entry = Buffer(sender.pd(), 100).sge(100);
  expect_protection_error({entry});
}

TEST_P(LocalError, LetsEarlierRequestsSucceed) {
  receiver.post_receive({receiver.sge(100)});
  sender.post({.local = {sender.sge(8)}, .id = 1});
  sender.post({.local = {stale(sender.sge(8))}, .id = 2});
  EXPECT_TRUE(succeeded(sender.next_send(), IBV_WC_SEND, 1));
  EXPECT_TRUE(failed(sender.next_send(), IBV_WC_LOC_PROT_ERR, 2));
  EXPECT_TRUE(received(receiver.next_receive(), receiver.header_size() + 8));
}

TEST(LocalWriteAccess, IsNeededForTheResultOfAReadOrAnAtomic) {
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD}) {
    const auto [requester, target] = connected_pair({.buffer_access = 0}, {});
    target.buffer().write(pattern(8));
    EXPECT_EQ(requester.execute({opcode, {requester.sge(8)}, requester.peer_memory()}),
              IBV_WC_LOC_PROT_ERR);
    EXPECT_EQ(requester.state(), IBV_QPS_ERR);
    EXPECT_EQ(requester.read(8), zeros(8));
  }
}

TEST(LocalWriteAccess, IsNotNeededToSend) {
  const auto [sender, receiver] = connected_pair({.buffer_access = 0}, {});
  EXPECT_TRUE(delivers(sender, receiver));
}

// Sends into the receive that the caller posted. Its completion reports the error, so no event
// does.
void expect_receive_error(const Pair& pair, std::size_t length,
                          ibv_wc_status at_receiver = IBV_WC_LOC_PROT_ERR,
                          ibv_wc_status at_sender = IBV_WC_REM_OP_ERR) {
  const auto& [sender, receiver] = pair;
  receiver.post_receive({receiver.sge(length)}, 1);
  EXPECT_EQ(sender.execute({.local = {sender.stage(pattern(length))}}), at_sender);
  EXPECT_TRUE(failed(receiver.next_receive(), at_receiver, 0));
  EXPECT_TRUE(flushed(receiver.next_receive(), 1));
  EXPECT_EQ(sender.state(), IBV_QPS_ERR);
  EXPECT_EQ(receiver.state(), IBV_QPS_ERR);
  EXPECT_FALSE(receiver.device().has_event());
}

TEST(BadReceive, FailsOnBothSidesWhenShortAndIsNotOverrun) {
  for (const std::size_t length : {2, 100, 1025, 500000}) {
    const Pair pair = connected_pair({.buffer_size = 1 << 20});
    pair.responder.post_receive({pair.responder.sge(length - 1)});
    expect_receive_error(pair, length, IBV_WC_LOC_LEN_ERR, IBV_WC_REM_INV_REQ_ERR);
    EXPECT_EQ(pair.responder.read(8, length - 1), zeros(8));
  }
}

TEST(BadReceive, FailsOnBothSidesForAWrongKey) {
  const Pair pair = connected_pair();
  pair.responder.post_receive({stale(pair.responder.sge(8))});
  expect_receive_error(pair, 8);
  EXPECT_EQ(pair.responder.read(8), zeros(8));
}

TEST(BadReceive, FailsOnBothSidesWithoutLocalWriteAccess) {
  const Pair pair = connected_pair({.buffer_access = IBV_ACCESS_REMOTE_READ});
  pair.responder.post_receive({pair.responder.sge(8)});
  expect_receive_error(pair, 8);
  EXPECT_EQ(pair.responder.read(8), zeros(8));
}

TEST(BadReceive, FailsOnBothSidesBeyondItsRegion) {
  const Pair pair = connected_pair();
  const Buffer region(pair.responder.pd(), 8);
  pair.responder.post_receive({region.sge(9)});
  expect_receive_error(pair, 9);
}

TEST(BadReceive, FailsOnBothSidesWhenItsRegionIsDeregisteredAfterPosting) {
  const Pair pair = connected_pair();
  Buffer region(pair.responder.pd(), 8);
  pair.responder.post_receive({region.sge(8)});
  region.deregister();
  expect_receive_error(pair, 8);
  EXPECT_EQ(region.read(8), zeros(8));
}

}  // namespace
}  // namespace verbena::test
