// On-demand paging, where a missing page is an error and never a crash.
#include <sys/mman.h>

#include "support/assertions.h"

namespace verbena::test {
namespace {

// The parameter says whether the region is implicit, and so covers the whole address space.
class OnDemand : public testing::TestWithParam<bool> {
 protected:
  [[nodiscard]] Owned<ibv_mr> register_on_demand(void* address) const {
    constexpr unsigned kAccess = IBV_ACCESS_LOCAL_WRITE | kRemoteAccess | IBV_ACCESS_ON_DEMAND;
    if (GetParam()) return own(ibv_reg_mr(owner.pd(), nullptr, SIZE_MAX, kAccess));
    return own(ibv_reg_mr(owner.pd(), address, 2 * page, kAccess));
  }

  [[nodiscard]] ibv_sge local(std::size_t length, std::size_t offset = 0) const {
    return {pages.address(offset), static_cast<std::uint32_t>(length), mr->lkey};
  }

  [[nodiscard]] Remote remote(std::size_t offset = 0) const {
    return {pages.address(offset), mr->rkey};
  }

  // To the device this is as good as a hole, which another thread's mapping might fill.
  void remove_second_page() const { pages.protect(1, PROT_NONE); }

  [[nodiscard]] int advise(ibv_advise_mr_advice advice, ibv_sge range,
                           std::uint32_t flags = IBV_ADVISE_MR_FLAG_FLUSH) const {
    return ibv_advise_mr(owner.pd(), advice, flags, &range, 1);
  }

  void expect_access_error(ibv_wr_opcode opcode, std::size_t length, Remote target) const {
    EXPECT_EQ(peer.execute({opcode, {peer.sge(length)}, target}), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(owner.device().next_event(), (Event{IBV_EVENT_QP_ACCESS_ERR, owner.qp()}));
    EXPECT_EQ(owner.state(), IBV_QPS_ERR);
  }

  const std::size_t page = page_size();
  Pages pages{2 * page};
  Pair pair = connected_pair({.buffer_size = 2 * page});
  const Endpoint& peer = pair.requester;
  const Endpoint& owner = pair.responder;
  Owned<ibv_mr> mr = register_on_demand(pages.data());
};
INSTANTIATE_TEST_SUITE_P(, OnDemand, testing::Bool(), [](const auto& instance) {
  return instance.param ? "Implicit" : "Explicit";
});

TEST_P(OnDemand, IsAdvertised) {
  const ibv_odp_caps offered = owner.device().extended_limits().odp_caps;
  EXPECT_NE(offered.general_caps & (GetParam() ? IBV_ODP_SUPPORT_IMPLICIT : IBV_ODP_SUPPORT), 0U);
  constexpr std::uint32_t kAll = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV |
                                 IBV_ODP_SUPPORT_WRITE | IBV_ODP_SUPPORT_READ |
                                 IBV_ODP_SUPPORT_ATOMIC;
  EXPECT_EQ(offered.per_transport_caps.rc_odp_caps & kAll, kAll);
}

TEST_P(OnDemand, ReceivesAndSends) {
  owner.post_receive({local(2 * page)});
  EXPECT_EQ(peer.execute({.local = {peer.stage(pattern(2 * page))}}), IBV_WC_SUCCESS);
  EXPECT_TRUE(received(owner.next_receive(), 2 * page));
  peer.post_receive({peer.sge(page)});
  EXPECT_EQ(owner.execute({.local = {local(page, 100)}}), IBV_WC_SUCCESS);
  EXPECT_TRUE(received(peer.next_receive(), page));
  EXPECT_EQ(peer.read(page), pattern(2 * page).slice(page, 100));
}

TEST_P(OnDemand, ServesWritesAtomicsAndReads) {
  EXPECT_EQ(peer.execute({IBV_WR_RDMA_WRITE, {peer.stage(word(40))}, remote()}), IBV_WC_SUCCESS);
  EXPECT_EQ(peer.execute(fetch_add(peer, remote(), 2)), IBV_WC_SUCCESS);
  EXPECT_EQ(peer.execute({IBV_WR_RDMA_READ, {peer.sge(8)}, remote()}), IBV_WC_SUCCESS);
  EXPECT_EQ(peer.read(8), word(42));
}

TEST_P(OnDemand, FollowsTheAddressWhenItsPageIsReplaced) {
  ASSERT_EQ(peer.execute({IBV_WR_RDMA_WRITE, {peer.stage(pattern(8))}, remote()}), IBV_WC_SUCCESS);
  ASSERT_EQ(madvise(pages.data(), page, MADV_DONTNEED), 0);
  EXPECT_EQ(peer.execute({IBV_WR_RDMA_WRITE, {peer.sge(8)}, remote(8)}), IBV_WC_SUCCESS);
  EXPECT_EQ(pages.read(16), zeros(8) + pattern(8));
}

TEST_P(OnDemand, FailsASendFromAMissingPage) {
  remove_second_page();
  peer.post_receive({peer.sge(2 * page)});
  EXPECT_EQ(owner.execute({.local = {local(page + 1)}}), IBV_WC_LOC_PROT_ERR);
  EXPECT_TRUE(is_empty(peer.receive_cq()));
}

TEST_P(OnDemand, FailsAReceiveIntoAMissingPage) {
  owner.post_receive({local(2 * page)});
  remove_second_page();
  EXPECT_EQ(peer.execute({.local = {peer.sge(page + 1)}}), IBV_WC_REM_OP_ERR);
  EXPECT_TRUE(failed(owner.next_receive(), IBV_WC_LOC_PROT_ERR));
}

TEST_P(OnDemand, FailsAReadIntoAMissingPage) {
  remove_second_page();
  EXPECT_EQ(owner.execute({IBV_WR_RDMA_READ, {local(page + 1)}, owner.peer_memory()}),
            IBV_WC_LOC_PROT_ERR);
}

TEST_P(OnDemand, RefusesAWriteToAMissingPage) {
  remove_second_page();
  expect_access_error(IBV_WR_RDMA_WRITE, page + 1, remote());
}

TEST_P(OnDemand, RefusesAReadFromAMissingPage) {
  remove_second_page();
  expect_access_error(IBV_WR_RDMA_READ, page + 1, remote());
}

TEST_P(OnDemand, RefusesAnAtomicOnAMissingPage) {
  remove_second_page();
  expect_access_error(IBV_WR_ATOMIC_FETCH_AND_ADD, 8, remote(page));
}

TEST_P(OnDemand, RefusesAnAtomicOnAReadOnlyPage) {
  pages.protect(1, PROT_READ);
  expect_access_error(IBV_WR_ATOMIC_CMP_AND_SWP, 8, remote(page));
}

TEST_P(OnDemand, MayCoverUnmappedAddressesAndRefusesAWriteThere) {
  const Owned<ibv_mr> lowest = register_on_demand(nullptr);
  expect_access_error(IBV_WR_RDMA_WRITE, 8, {8, lowest->rkey});
}

TEST_P(OnDemand, PrefetchesPagesOnAdvice) {
  const auto is_resident = [this] {
    unsigned char state = 0;
    require_system(mincore(pages.data(), page, &state), "mincore");
    return (state & 1U) != 0;
  };
  EXPECT_EQ(advise(IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT, local(page)), 0);
  EXPECT_FALSE(is_resident());
  EXPECT_EQ(advise(IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE, local(page)), 0);
  EXPECT_TRUE(is_resident());
  EXPECT_EQ(advise(IBV_ADVISE_MR_ADVICE_PREFETCH, local(100, page + 1), 0), 0);
  EXPECT_EQ(pages.read(2 * page), zeros(2 * page));
}

TEST_P(OnDemand, RefusesAdviceThatCannotBeFollowed) {
  constexpr auto kPrefetch = IBV_ADVISE_MR_ADVICE_PREFETCH;
  remove_second_page();
  EXPECT_EQ(advise(kPrefetch, local(2 * page)), EFAULT);
  EXPECT_EQ(advise(kPrefetch, local(page), 1U << 10U), EINVAL);
  EXPECT_NE(advise(kPrefetch, stale(local(page))), 0);
  EXPECT_NE(advise(kPrefetch, owner.sge(page)), 0) << "a region that is not on demand";
}

}  // namespace
}  // namespace verbena::test
