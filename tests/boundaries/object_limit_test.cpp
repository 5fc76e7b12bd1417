// As many objects as docs/limits.md states, and one more. The figures are spelt out as it has them.
#include <vector>

#include "boundaries/capped.h"
#include "support/assertions.h"
#include "support/group.h"

namespace verbena::test {
namespace {

// Makes `count` objects, and returns them.
template <class Make>
auto make_many(std::size_t count, Make make) {
  std::vector<decltype(own(make()))> objects(count);
  for (auto& object : objects) object = own(make());
  return objects;
}

// The same, and checks that these are the last, and that one comes back when it is destroyed.
template <class Make>
auto use_up(std::size_t count, std::string_view limit, Make make) {
  auto objects = make_many(count, make);
  EXPECT_EQ(refusal(make()), ENOMEM);
  EXPECT_TRUE(reason_mentions({limit}));
  objects.back().reset();
  objects.back() = own(make());
  return objects;
}

ibv_srq* try_create_srq(const Device& device) {
  ibv_srq_init_attr init{.attr = {.max_wr = 1, .max_sge = 1}};
  return ibv_create_srq(device.pd(), &init);
}

class ObjectLimit : public Capped {
 protected:
  Device device;
};

TEST_F(ObjectLimit, OnSrqsHoldsForAContextAndForTheProcess) {
  const Device second;
  const auto most =
      use_up(16'000, "16000 that max_srq allows", [&] { return try_create_srq(device); });
  use_up(384, "all 16384 SRQ numbers", [&] { return try_create_srq(second); });
}

TEST_F(ObjectLimit, OnQpNumbersCountsEveryContextAndXrcTargets) {
  const Device second;
  const Owned<ibv_cq> cq = device.create_cq(1);
  const Owned<ibv_cq> second_cq = second.create_cq(1);
  const Endpoint target({.type = IBV_QPT_XRC_RECV});
  const auto most = make_many(16'000, [&] { return device.try_create_qp(cq.get(), {1, 1, 1, 1}); });
  use_up(383, "all 16384 QP numbers", [&] {
    return second.try_create_qp(second_cq.get(), {1, 1, 1, 1});
  });
}

TEST_F(ObjectLimit, OnGroupsAndOnMembersCanBeReachedTogether) {
  const Owned<ibv_cq> cq = device.create_cq(1);
  const auto qps = make_many(257, [&] {
    return device.try_create_qp(cq.get(), {1, 1, 1, 1}, IBV_QPT_UD);
  });
  std::vector<Group> groups(257);
  for (std::size_t number = 0; number < groups.size(); ++number) {
    groups[number] = multicast_group(device, static_cast<std::uint8_t>(number));
    groups[number].gid.raw[14] = static_cast<std::uint8_t>(number >> 8U);
  }
  const auto call = [&](auto verb, std::size_t qp, std::size_t group) {
    return verb(qps[qp].get(), &groups[group].gid, groups[group].lid);
  };
  const auto call_for_all = [&](auto verb) {
    for (std::size_t pair = 0; pair < 65'536; ++pair) {
      ASSERT_EQ(call(verb, pair % 256, pair / 256), 0);
    }
  };
  call_for_all(ibv_attach_mcast);
  EXPECT_EQ(call(ibv_attach_mcast, 256, 0), ENOMEM);
  EXPECT_TRUE(reason_mentions({"256 QPs that max_mcast_qp_attach"}));
  EXPECT_EQ(call(ibv_attach_mcast, 0, 256), ENOMEM);
  EXPECT_TRUE(reason_mentions({"256 groups that max_mcast_grp"}));
  call_for_all(ibv_detach_mcast);
}

using CostlyObjectLimit = ObjectLimit;

TEST_F(CostlyObjectLimit, OnPds) {
  // The device has one already.
  use_up(1'048'575, "1048576 that max_pd", [&] { return ibv_alloc_pd(device.context()); });
}

TEST_F(CostlyObjectLimit, OnCqsLeavesRoomForQps) {
  const auto cqs = use_up(1'048'576, "1048576 that max_cq",
                          [&] { return ibv_create_cq(device.context(), 1, nullptr, nullptr, 0); });
  make_many(16'000, [&] { return device.try_create_qp(cqs[0].get(), {1, 1, 1, 1}); });
}

TEST_F(CostlyObjectLimit, OnAddressHandles) {
  ibv_ah_attr path = device.path();
  use_up(1'048'576, "1048576 that max_ah", [&] { return ibv_create_ah(device.pd(), &path); });
}

TEST_F(CostlyObjectLimit, OnRegionsAndOnWindowsCanBeReachedTogether) {
  const Pages page(1);
  const auto regions = use_up(524'288, "524288 that max_mr",
                              [&] { return ibv_reg_mr(device.pd(), page.data(), 1, 0); });
  const auto windows = use_up(524'288, "524288 that max_mw",
                              [&] { return ibv_alloc_mw(device.pd(), IBV_MW_TYPE_2); });
  const Device second;
  EXPECT_EQ(refusal(ibv_alloc_mw(second.pd(), IBV_MW_TYPE_2)), ENOMEM);
  EXPECT_TRUE(reason_mentions({"all 1048576 keys"}));
}

}  // namespace
}  // namespace verbena::test
