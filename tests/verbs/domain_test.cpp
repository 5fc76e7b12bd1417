// Parent domains and thread domains.

#include "support/assertions.h"

namespace verbena::test {
namespace {

class ParentDomain : public testing::Test {
 protected:
  [[nodiscard]] ibv_pd* try_create(ibv_pd* base) const {
    ibv_parent_domain_init_attr init{.pd = base, .td = td.get()};
    return ibv_alloc_parent_domain(device->context(), &init);
  }

  std::shared_ptr<Device> device = std::make_shared<Device>();
  ibv_td_init_attr td_init{};
  Owned<ibv_td> td = own(ibv_alloc_td(device->context(), &td_init));
  Owned<ibv_pd> parent = own(try_create(device->pd()));
};

TEST_F(ParentDomain, IsInterchangeableWithItsProtectionDomain) {
  const Buffer of_base(device->pd(), 8);
  const Buffer of_parent(parent.get(), 8);
  const auto [in_parent, in_base] = connected_pair(
      {.api = Api::kWorkRequest, .device = device, .pd = parent.get()}, {.device = device});
  EXPECT_EQ(in_parent.execute({IBV_WR_RDMA_WRITE, {of_base.stage(pattern(8))}, of_parent.remote()}),
            IBV_WC_SUCCESS);
  EXPECT_EQ(of_parent.read(8), pattern(8));
}

TEST_F(ParentDomain, GrantsNothingInAnotherProtectionDomain) {
  const Owned<ibv_pd> other = device->create_pd();
  const Buffer region(parent.get(), 8);
  const auto [writer, target] = connected_pair({.device = device, .pd = other.get()});
  EXPECT_EQ(writer.execute({IBV_WR_RDMA_WRITE, {writer.sge(8)}, region.remote()}),
            IBV_WC_REM_ACCESS_ERR);
}

TEST_F(ParentDomain, MayOwnACq) {
  ibv_cq_init_attr_ex init{
      .cqe = 4, .comp_mask = IBV_CQ_INIT_ATTR_MASK_PD, .parent_domain = parent.get()};
  const Owned<ibv_cq_ex> cq = own(ibv_create_cq_ex(device->context(), &init));
  const auto [sender, receiver] =
      connected_pair({.device = device, .cq = ibv_cq_ex_to_cq(cq.get())}, {});
  EXPECT_TRUE(delivers(sender, receiver));
  EXPECT_EQ(ibv_dealloc_pd(parent.get()), EBUSY);
}

TEST_F(ParentDomain, KeepsItsPartsBusyAndIsKeptBusyByItsObjects) {
  EXPECT_EQ(ibv_dealloc_td(td.get()), EBUSY);
  EXPECT_EQ(ibv_dealloc_pd(device->pd()), EBUSY);
  const Buffer region(parent.get(), 8);
  EXPECT_EQ(ibv_dealloc_pd(parent.get()), EBUSY);
}

TEST_F(ParentDomain, NeedsAProtectionDomain) { EXPECT_EQ(refusal(try_create(nullptr)), EINVAL); }

}  // namespace
}  // namespace verbena::test
