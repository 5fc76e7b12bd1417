// Memory regions: registration, addressing, re-registration and null regions.
#include <sys/mman.h>

#include <set>

#include "support/assertions.h"

namespace verbena::test {
namespace {

class Region : public testing::Test {
 protected:
  [[nodiscard]] int refusal_of(void* address, std::size_t length, unsigned access) const {
    return refusal(ibv_reg_mr(owner.pd(), address, length, access));
  }

  [[nodiscard]] ibv_wc_status write_to(std::uint64_t address, const ibv_mr* mr) const {
    return peer.execute({IBV_WR_RDMA_WRITE, {peer.stage(pattern(8))}, {address, mr->rkey}});
  }

  // Has the owner send the entries, and returns what arrived.
  [[nodiscard]] Bytes sent_from(const SgeList& entries) const {
    peer.post_receive({peer.sge(10000)});
    EXPECT_EQ(owner.execute({.local = entries}), IBV_WC_SUCCESS);
    return peer.read(peer.next_receive().byte_len);
  }

  [[nodiscard]] Owned<ibv_mr> register_pages(unsigned access = kFullAccess) const {
    return own(ibv_reg_mr(owner.pd(), pages.data(), pages.size(), access));
  }

  static int change_access(ibv_mr* mr, int access) {
    return ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, nullptr, nullptr, 0, access);
  }

  Pages pages{3 * page_size()};
  Pair pair = connected_pair();
  const Endpoint& peer = pair.requester;
  const Endpoint& owner = pair.responder;
};

TEST_F(Region, DescribesWhatWasRegistered) {
  const Owned<ibv_mr> mr = own(ibv_reg_mr(owner.pd(), pages.data() + 3, 5000, 0));
  EXPECT_EQ(mr->addr, pages.data() + 3);
  EXPECT_EQ(mr->length, 5000U);
  EXPECT_EQ(mr->pd, owner.pd());
  EXPECT_EQ(mr->context, owner.device().context());
}

TEST_F(Region, MayOverlapAnotherAndOutliveIt) {
  Owned<ibv_mr> first = register_pages();
  const Owned<ibv_mr> second = register_pages();
  first.reset();
  EXPECT_EQ(write_to(pages.address(), second.get()), IBV_WC_SUCCESS);
  EXPECT_EQ(pages.read(8), pattern(8));
}

TEST_F(Region, NeedsLocalWriteAccessToAllowRemoteChanges) {
  EXPECT_EQ(refusal_of(pages.data(), 8, IBV_ACCESS_REMOTE_WRITE), EINVAL);
  EXPECT_EQ(refusal_of(pages.data(), 8, IBV_ACCESS_REMOTE_ATOMIC), EINVAL);
  EXPECT_EQ(refusal_of(pages.data(), 8, IBV_ACCESS_REMOTE_READ), 0);
}

TEST_F(Region, RefusesAnUnknownAccessFlagUnlessItIsOptional) {
  EXPECT_EQ(refusal_of(pages.data(), 8, 1U << 15U), EINVAL);
  EXPECT_EQ(refusal_of(pages.data(), 8, IBV_ACCESS_OPTIONAL_FIRST << 3), 0);
}

TEST_F(Region, NeedsEveryPageToBeAccessible) {
  pages.protect(1, PROT_NONE);
  EXPECT_EQ(refusal_of(pages.data(), page_size(), 0), 0);
  EXPECT_EQ(refusal_of(pages.data(), page_size() + 1, 0), EFAULT);
  EXPECT_EQ(refusal_of(pages.data(), pages.size(), 0), EFAULT);
  EXPECT_EQ(refusal_of(nullptr, 8, 0), EFAULT);
  EXPECT_NE(refusal_of(pages.data(), SIZE_MAX - 8, 0), 0);
}

TEST_F(Region, NeedsWritablePagesOnlyForWriteAccess) {
  pages.write(pattern(8));
  pages.protect(0, PROT_READ);
  EXPECT_EQ(refusal_of(pages.data(), pages.size(), IBV_ACCESS_LOCAL_WRITE), EFAULT);
  const Owned<ibv_mr> mr = register_pages(0);
  EXPECT_EQ(sent_from({{pages.address(), 8, mr->lkey}}), pattern(8));
}

TEST_F(Region, AcceptsRelaxedOrdering) {
  const Owned<ibv_mr> mr = register_pages(kFullAccess | IBV_ACCESS_RELAXED_ORDERING);
  EXPECT_EQ(write_to(pages.address(), mr.get()), IBV_WC_SUCCESS);
  EXPECT_EQ(pages.read(8), pattern(8));
}

TEST_F(Region, IsAddressedOnlyByItsIovaFromBothSides) {
  constexpr std::uint64_t kIova = 0xabc00000000;
  const Owned<ibv_mr> mr =
      own(ibv_reg_mr_iova(owner.pd(), pages.data(), pages.size(), kIova, kFullAccess));
  EXPECT_EQ(write_to(kIova + 100, mr.get()), IBV_WC_SUCCESS);
  EXPECT_EQ(pages.read(8, 100), pattern(8));
  EXPECT_EQ(sent_from({{kIova + 99, 9, mr->lkey}}), zeros(1) + pattern(8));
  EXPECT_EQ(write_to(pages.address(), mr.get()), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Region, IsAddressedByOffsetWhenZeroBased) {
  const Owned<ibv_mr> mr = register_pages(kFullAccess | IBV_ACCESS_ZERO_BASED);
  EXPECT_EQ(write_to(100, mr.get()), IBV_WC_SUCCESS);
  EXPECT_EQ(pages.read(8, 100), pattern(8));
  EXPECT_EQ(sent_from({{99, 9, mr->lkey}}), zeros(1) + pattern(8));
  EXPECT_EQ(write_to(pages.size() - 7, mr.get()), IBV_WC_REM_ACCESS_ERR);
}

using Reregistration = Region;

TEST_F(Reregistration, MovesTheRegion) {
  const Owned<ibv_mr> mr = register_pages();
  const Pages other(100);
  ASSERT_EQ(ibv_rereg_mr(mr.get(), IBV_REREG_MR_CHANGE_TRANSLATION, nullptr, other.data(), 100, 0),
            0);
  EXPECT_EQ(write_to(other.address(), mr.get()), IBV_WC_SUCCESS);
  EXPECT_EQ(write_to(pages.address(), mr.get()), IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(other.read(8) + pages.read(8), pattern(8) + zeros(8));
  EXPECT_EQ(mr->addr, other.data());
  EXPECT_EQ(mr->length, 100U);
}

TEST_F(Reregistration, GrantsAndWithdrawsRights) {
  const Owned<ibv_mr> mr = register_pages(0);
  ASSERT_EQ(change_access(mr.get(), kFullAccess), 0);
  EXPECT_EQ(write_to(pages.address(), mr.get()), IBV_WC_SUCCESS);
  ASSERT_EQ(change_access(mr.get(), IBV_ACCESS_LOCAL_WRITE), 0);
  EXPECT_EQ(write_to(pages.address(), mr.get()), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(Reregistration, ChangesTheDomainAndReleasesTheOldOne) {
  Owned<ibv_pd> old = owner.device().create_pd();
  const Buffer region(old.get(), 8);
  ASSERT_EQ(ibv_rereg_mr(region.mr(), IBV_REREG_MR_CHANGE_PD, owner.pd(), nullptr, 0, 0), 0);
  EXPECT_EQ(region.mr()->pd, owner.pd());
  old.reset();
  EXPECT_EQ(write_to(region.address(), region.mr()), IBV_WC_SUCCESS);
}

TEST_F(Reregistration, LeavesTheRegionValidAfterAnInputError) {
  const Owned<ibv_mr> mr = register_pages();
  EXPECT_EQ(ibv_rereg_mr(mr.get(), 1 << 10, nullptr, nullptr, 0, 0), IBV_REREG_MR_ERR_INPUT);
  EXPECT_EQ(write_to(pages.address(), mr.get()), IBV_WC_SUCCESS);
}

TEST_F(Reregistration, CannotGrantWritesToReadOnlyPages) {
  pages.protect(1, PROT_READ);
  EXPECT_NE(change_access(register_pages(0).get(), kFullAccess), 0);
}

using NullRegion = Region;

TEST_F(NullRegion, ReadsAsZeros) {
  const Owned<ibv_mr> null = own(ibv_alloc_null_mr(owner.pd()));
  peer.buffer().write(pattern(10000));
  EXPECT_EQ(sent_from({{0, 5000, null->lkey}, owner.stage(pattern(8))}), zeros(5000) + pattern(8));
}

TEST_F(NullRegion, DiscardsWhatIsWrittenToIt) {
  const Owned<ibv_mr> null = own(ibv_alloc_null_mr(owner.pd()));
  owner.post_receive({{pages.address(), 5000, null->lkey}, owner.sge(8)});
  EXPECT_EQ(peer.execute({.local = {peer.stage(pattern(5008))}}), IBV_WC_SUCCESS);
  EXPECT_TRUE(received(owner.next_receive(), 5008));
  EXPECT_EQ(owner.read(8), pattern(5008).slice(8, 5000));
  EXPECT_EQ(pages.read(5000), zeros(5000));
}

TEST_F(NullRegion, CannotBeReachedRemotelyOrReregistered) {
  const Owned<ibv_mr> null = own(ibv_alloc_null_mr(owner.pd()));
  EXPECT_NE(change_access(null.get(), kFullAccess), 0);
  EXPECT_EQ(peer.execute({IBV_WR_RDMA_WRITE, {peer.sge(8)}, {0, null->lkey}}),
            IBV_WC_REM_ACCESS_ERR);
}

using SoftRegion = Region;

TEST_F(SoftRegion, KeysDoNotFollowOneAnother) {
  std::vector<Owned<ibv_mr>> regions(64);
  for (Owned<ibv_mr>& mr : regions) mr = register_pages();
  std::set<std::uint32_t> steps;
  for (std::size_t i = 1; i < regions.size(); ++i)
    steps.insert(regions[i]->rkey - regions[i - 1]->rkey);
  EXPECT_GT(steps.size(), 16U);
}

}  // namespace
}  // namespace verbena::test
