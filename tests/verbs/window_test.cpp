// Memory windows: what a bind grants, and which binds fail.

#include "support/window.h"
#include "support/assertions.h"

namespace verbena::test {
namespace {

class Window : public testing::Test {
 protected:
  [[nodiscard]] ibv_wc_status write_to(Remote remote) const {
    return writer.execute({IBV_WR_RDMA_WRITE, {writer.stage(pattern(8))}, remote});
  }

  [[nodiscard]] Remote at(std::size_t offset, std::uint32_t key) const {
    return {owner.buffer().address(offset), key};
  }

  [[nodiscard]] Owned<ibv_mw> allocate(ibv_mw_type type) const {
    return own(ibv_alloc_mw(owner.pd(), type));
  }

  void expect_bind_error(const Request& bind) const {
    EXPECT_EQ(owner.execute(bind), IBV_WC_MW_BIND_ERR);
    EXPECT_EQ(owner.state(), IBV_QPS_ERR);
  }

  // The region itself grants the peer nothing.
  Pair pair = connected_pair({.buffer_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND});
  const Endpoint& writer = pair.requester;
  const Endpoint& owner = pair.responder;
};

TEST_F(Window, GrantsNothingUntilItIsBound) {
  const Owned<ibv_mw> window = allocate(IBV_MW_TYPE_1);
  EXPECT_EQ(write_to(at(0, window->rkey)), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Window, OfType1GrantsItsRangeAndNoMore) {
  const Owned<ibv_mw> window = allocate(IBV_MW_TYPE_1);
  ASSERT_EQ(bind_type_1(owner, window.get(), 8, 100), IBV_WC_SUCCESS);
  EXPECT_EQ(write_to(at(100, window->rkey)), IBV_WC_SUCCESS);
  EXPECT_EQ(write_to(at(101, window->rkey)), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(owner.read(9, 100), pattern(8) + zeros(1));
}

TEST_F(Window, OfType1LosesItsOldKeyWhenBoundAgain) {
  const Owned<ibv_mw> window = allocate(IBV_MW_TYPE_1);
  ASSERT_EQ(bind_type_1(owner, window.get(), 100), IBV_WC_SUCCESS);
  const std::uint32_t old_key = window->rkey;
  ASSERT_EQ(bind_type_1(owner, window.get(), 200), IBV_WC_SUCCESS);
  EXPECT_EQ(write_to(at(150, window->rkey)), IBV_WC_SUCCESS);
  EXPECT_EQ(write_to(at(0, old_key)), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Window, OfType1IsUnboundByABindOfNoLength) {
  const Owned<ibv_mw> window = allocate(IBV_MW_TYPE_1);
  ASSERT_EQ(bind_type_1(owner, window.get(), 100), IBV_WC_SUCCESS);
  ASSERT_EQ(bind_type_1(owner, window.get(), 0), IBV_WC_SUCCESS);
  EXPECT_EQ(write_to(at(0, window->rkey)), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Window, OfType1WorksThroughAnyQpOfItsDomain) {
  const Owned<ibv_mw> window = allocate(IBV_MW_TYPE_1);
  ASSERT_EQ(bind_type_1(owner, window.get(), 100), IBV_WC_SUCCESS);
  const auto [outsider, sibling] = connected_pair({}, {.device = owner.shared_device()});
  const ibv_sge data = outsider.stage(pattern(8));
  EXPECT_EQ(outsider.execute({IBV_WR_RDMA_WRITE, {data}, at(0, window->rkey)}), IBV_WC_SUCCESS);
  EXPECT_EQ(owner.read(8), pattern(8));
}

TEST_F(Window, OfType2GrantsWritesReadsAndAtomics) {
  const auto [window, remote] = bind_window(owner);
  EXPECT_EQ(writer.execute({IBV_WR_RDMA_WRITE, {writer.stage(word(40))}, remote}), IBV_WC_SUCCESS);
  EXPECT_EQ(writer.execute(fetch_add(writer, remote, 2)), IBV_WC_SUCCESS);
  EXPECT_EQ(writer.execute({IBV_WR_RDMA_READ, {writer.sge(8)}, remote}), IBV_WC_SUCCESS);
  EXPECT_EQ(writer.read(8), word(42));
}

TEST_F(Window, OfType2GrantsOnlyItsRange) {
  const BoundWindow window = bind_window(owner);
  EXPECT_EQ(write_to(at(kWindowSize - 7, window.remote.key)), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(owner.device().next_event(), (Event{IBV_EVENT_QP_ACCESS_ERR, owner.qp()}));
}

TEST_F(Window, OfType2GrantsOnlyItsRights) {
  const BoundWindow window = bind_window(owner, IBV_ACCESS_REMOTE_READ);
  EXPECT_EQ(write_to(window.remote), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(owner.read(8), zeros(8));
}

TEST_F(Window, OfType2WorksOnlyThroughTheQpThatBoundIt) {
  const BoundWindow window = bind_window(owner);
  const auto [outsider, sibling] = connected_pair({}, {.device = owner.shared_device()});
  EXPECT_EQ(outsider.execute({IBV_WR_RDMA_WRITE, {outsider.sge(8)}, window.remote}),
            IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(write_to(window.remote), IBV_WC_SUCCESS);
}

TEST_F(Window, OfType2MayBeZeroBased) {
  const Owned<ibv_mw> window = allocate(IBV_MW_TYPE_2);
  Request bind = bind_request(window.get(), owner.buffer(), kRemoteAccess | IBV_ACCESS_ZERO_BASED);
  bind.binding.addr += 1000;
  ASSERT_EQ(owner.execute(bind), IBV_WC_SUCCESS);
  EXPECT_EQ(write_to({16, bind.key}), IBV_WC_SUCCESS);
  EXPECT_EQ(owner.read(8, 1016), pattern(8));
}

TEST_F(Window, IsUsableAsSoonAsASendPostedAfterItsBindArrives) {
  const Owned<ibv_mw> window = allocate(IBV_MW_TYPE_2);
  const Request bind = bind_request(window.get(), owner.buffer());
  writer.post_receive({});
  owner.post(bind);
  owner.post({.opcode = IBV_WR_SEND_WITH_IMM, .immediate = bind.key});
  EXPECT_EQ(write_to(at(0, writer.next_receive().imm_data)), IBV_WC_SUCCESS);
}

TEST_F(Window, GrantsNothingOnceDeallocated) {
  const Remote remote = bind_window(owner).remote;
  EXPECT_EQ(write_to(remote), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Window, IsNoLocalKey) {
  const auto [window, remote] = bind_window(owner);
  writer.post_receive({writer.sge(8)});
  EXPECT_EQ(owner.execute({.local = {{remote.address, 8, remote.key}}}), IBV_WC_LOC_PROT_ERR);
}

TEST_F(Window, KeepsItsRegionFromBeingDeregistered) {
  const BoundWindow window = bind_window(owner);
  ASSERT_EQ(ibv_dereg_mr(owner.buffer().mr()), EBUSY);
  EXPECT_EQ(write_to(window.remote), IBV_WC_SUCCESS);
}

TEST_F(Window, CannotBeBoundToARegionWithoutTheBindRight) {
  const Buffer region(owner.pd(), kWindowSize, kFullAccess & ~IBV_ACCESS_MW_BIND);
  expect_bind_error(bind_request(allocate(IBV_MW_TYPE_2).get(), region));
}

TEST_F(Window, CannotGrantWritesToARegionWithoutLocalWriteAccess) {
  const Buffer region(owner.pd(), kWindowSize, IBV_ACCESS_MW_BIND);
  expect_bind_error(bind_request(allocate(IBV_MW_TYPE_2).get(), region, IBV_ACCESS_REMOTE_WRITE));
}

TEST_F(Window, CannotReachBeyondItsRegion) {
  const Buffer region(owner.pd(), kWindowSize - 1);
  expect_bind_error(bind_request(allocate(IBV_MW_TYPE_2).get(), region));
}

TEST_F(Window, CannotBeBoundThroughAQpOfAnotherDomain) {
  const Owned<ibv_pd> other = owner.device().create_pd();
  const Buffer region(other.get(), kWindowSize);
  expect_bind_error(bind_request(own(ibv_alloc_mw(other.get(), IBV_MW_TYPE_2)).get(), region));
}

TEST_F(Window, OfType2CannotBeBoundTwice) {
  const BoundWindow window = bind_window(owner);
  Request again = bind_request(window.mw.get(), owner.buffer());
  again.key = ibv_inc_rkey(window.remote.key);
  expect_bind_error(again);
}

TEST_F(Window, HasNoThirdType) {
  EXPECT_EQ(refusal(ibv_alloc_mw(owner.pd(), static_cast<ibv_mw_type>(3))), EINVAL);
}

}  // namespace
}  // namespace verbena::test
