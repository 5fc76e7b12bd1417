// Local invalidation and send-with-invalidate.

#include <array>

#include "support/assertions.h"
#include "support/transports.h"
#include "support/window.h"

namespace verbena::test {
namespace {

class Invalidation : public TransportTest {
 protected:
  // UC has no NAK, so there the only sign is that the write does not land.
  void expect_dead_key() const {
    const ibv_wc_status status =
        peer.execute({IBV_WR_RDMA_WRITE, {peer.stage(pattern(8))}, window.remote});
    if (is_reliable()) {
      EXPECT_EQ(status, IBV_WC_REM_ACCESS_ERR);
    } else {
      EXPECT_TRUE(delivers(peer, owner));
    }
    EXPECT_EQ(owner.read(8), zeros(8));
  }

  Pair pair = make_pair({.with_channel = true});
  const Endpoint& peer = pair.requester;
  const Endpoint& owner = pair.responder;
  BoundWindow window = bind_window(owner);
  std::uint32_t key = window.remote.key;
};
VERBENA_TEST_ON(Invalidation, through_both_apis({IBV_QPT_RC, IBV_QPT_UC}));

TEST_P(Invalidation, ByTheOwnerKillsTheKey) {
  owner.post({.opcode = IBV_WR_LOCAL_INV, .id = 3, .key = key});
  EXPECT_TRUE(succeeded(owner.next_send(), IBV_WC_LOCAL_INV, 3));
  expect_dead_key();
}

TEST_P(Invalidation, ByASendKillsTheKeyAndTellsTheReceiver) {
  owner.post_receive({owner.sge(3000, 1000)});
  peer.post({.opcode = IBV_WR_SEND_WITH_INV, .local = {peer.stage(pattern(3000))}, .key = key});

  const ibv_wc arrived = owner.next_receive();
  EXPECT_TRUE(received(arrived, 3000));
  EXPECT_EQ(arrived.wc_flags & (IBV_WC_WITH_INV | IBV_WC_WITH_IMM), unsigned{IBV_WC_WITH_INV});
  EXPECT_EQ(arrived.invalidated_rkey, key);
  EXPECT_EQ(owner.read(3000, 1000), pattern(3000));
  EXPECT_TRUE(succeeded(peer.next_send(), IBV_WC_SEND));
  expect_dead_key();
}

TEST_P(Invalidation, HasFreedTheWindowWhenTheReceiveCompletes) {
  Request bind = bind_request(window.mw.get(), owner.buffer());
  // Only a free window can be bound. This many rounds also wrap the key's low byte.
  for (int round = 0; round < 300; ++round) {
    owner.post_receive({});
    peer.post({.opcode = IBV_WR_SEND_WITH_INV, .key = key});
    ASSERT_EQ(owner.next_receive().invalidated_rkey, key);
    bind.key = key = ibv_inc_rkey(key);
    ASSERT_EQ(owner.execute(bind), IBV_WC_SUCCESS) << "round " << round;
    ASSERT_TRUE(succeeded(peer.next_send(), IBV_WC_SEND));
  }
}

TEST_P(Invalidation, ComesAfterTheWritesPostedBeforeIt) {
  owner.post_receive({});
  peer.post({IBV_WR_RDMA_WRITE, {peer.stage(pattern(kWindowSize))}, window.remote});
  peer.post({.opcode = IBV_WR_SEND_WITH_INV, .key = key});
  EXPECT_TRUE(received(owner.next_receive(), 0));
  EXPECT_EQ(owner.read(kWindowSize), pattern(kWindowSize));
}

TEST_P(Invalidation, ByASolicitedSendWakesTheReceiver) {
  owner.post_receive({});
  ASSERT_EQ(ibv_req_notify_cq(owner.receive_cq(), 1), 0);
  peer.post({.opcode = IBV_WR_SEND_WITH_INV, .flags = IBV_SEND_SOLICITED, .key = key});
  EXPECT_EQ(next_notified_cq(owner.channel()), owner.receive_cq());
  EXPECT_EQ(owner.next_receive().invalidated_rkey, key);
}

TEST_P(Invalidation, ReleasesTheRegion) {
  const Owned<ibv_mw> other = own(ibv_alloc_mw(owner.pd(), IBV_MW_TYPE_2));
  Buffer region(owner.pd(), kWindowSize);
  const Request bind = bind_request(other.get(), region);
  ASSERT_EQ(owner.execute(bind), IBV_WC_SUCCESS);
  ASSERT_EQ(ibv_dereg_mr(region.mr()), EBUSY);
  EXPECT_EQ(owner.execute({.opcode = IBV_WR_LOCAL_INV, .key = bind.key}), IBV_WC_SUCCESS);
  region.deregister();
}

enum class BadKey : std::uint8_t { kStale, kOfARegion, kOfAType1Window, kOfAnotherDomain };

class ForbiddenInvalidation : public testing::TestWithParam<BadKey> {
 protected:
  std::uint32_t make_key() {
    switch (GetParam()) {
      case BadKey::kStale:
        window = bind_window(owner);
        return stale(window.remote.key);
      case BadKey::kOfARegion:
        return owner.buffer().mr()->rkey;
      case BadKey::kOfAType1Window:
        window.mw = own(ibv_alloc_mw(owner.pd(), IBV_MW_TYPE_1));
        EXPECT_EQ(bind_type_1(owner, window.mw.get(), kWindowSize), IBV_WC_SUCCESS);
        return window.mw->rkey;
      case BadKey::kOfAnotherDomain:
        window = bind_window(sender);
        return window.remote.key;
    }
    abandon_test("no such kind of key");
  }

  Pair pair = connected_pair();
  const Endpoint& sender = pair.requester;
  const Endpoint& owner = pair.responder;
  BoundWindow window;
};

std::string bad_key_name(const testing::TestParamInfo<BadKey>& info) {
  return std::array{"Stale", "Region", "Type1Window", "OtherDomain"}.at(info.index);
}
INSTANTIATE_TEST_SUITE_P(, ForbiddenInvalidation,
                         testing::Values(BadKey::kStale, BadKey::kOfARegion,
                                         BadKey::kOfAType1Window, BadKey::kOfAnotherDomain),
                         bad_key_name);

TEST_P(ForbiddenInvalidation, FailsLocally) {
  EXPECT_EQ(owner.execute({.opcode = IBV_WR_LOCAL_INV, .key = make_key()}), IBV_WC_MW_BIND_ERR);
  EXPECT_EQ(owner.state(), IBV_QPS_ERR);
}

TEST_P(ForbiddenInvalidation, FailsASendOnBothSides) {
  owner.post_receive({});
  EXPECT_EQ(sender.execute({.opcode = IBV_WR_SEND_WITH_INV, .key = make_key()}),
            IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(failed(owner.next_receive(), IBV_WC_MW_BIND_ERR));
  EXPECT_EQ(sender.state(), IBV_QPS_ERR);
  EXPECT_EQ(owner.state(), IBV_QPS_ERR);
}

TEST(RemoteInvalidation, FailsThroughAnotherQpAndLeavesTheWindowBound) {
  const auto [writer, owner] = connected_pair();
  const BoundWindow window = bind_window(owner);
  const auto [outsider, sibling] = connected_pair({}, {.device = owner.shared_device()});
  sibling.post_receive({});
  EXPECT_EQ(outsider.execute({.opcode = IBV_WR_SEND_WITH_INV, .key = window.remote.key}),
            IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(failed(sibling.next_receive(), IBV_WC_MW_BIND_ERR));
  EXPECT_EQ(writer.execute({IBV_WR_RDMA_WRITE, {writer.sge(8)}, window.remote}), IBV_WC_SUCCESS);
}

}  // namespace
}  // namespace verbena::test
