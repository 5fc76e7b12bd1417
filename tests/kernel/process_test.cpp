// A kernel device in a process that forks, changes its user or runs on an older kernel.
#include <dlfcn.h>
#include <unistd.h>

#include <optional>

#include "kernel/kernel_age.h"
#include "support/assertions.h"
#include "support/fork.h"
#include "support/procfs.h"

namespace verbena::test {
namespace {

constexpr uid_t kNobody = 65534;

// write() serves only the credentials that opened the node; the ioctl serves whoever holds it.
void expect_usable_only_through_ioctl(const std::shared_ptr<Device>& device) {
  if (kernel_has_ioctl()) {
    const auto [requester, responder] = connected_pair({.device = device});
    EXPECT_TRUE(delivers(requester, responder));
  } else {
    EXPECT_EQ(refusal(ibv_alloc_pd(device->context())), EACCES);
    EXPECT_TRUE(reason_mentions({"ALLOC_PD", "only the process and user"}));
  }
}

TEST(KernelProcess, AChildWorksOnAnInheritedContext) {
  const auto device = std::make_shared<Device>();
  EXPECT_TRUE(passes_in_child([&] { expect_usable_only_through_ioctl(device); }));
}

TEST(KernelProcess, AContextOutlivesSetuid) {
  EXPECT_TRUE(passes_in_child([] {
    const auto device = std::make_shared<Device>();
    require_system(setuid(kNobody), "setuid");
    expect_usable_only_through_ioctl(device);
    _exit(testing::Test::HasFailure() ? 1 : 0);  // write() could no longer destroy the domain.
  }));
}

TEST(KernelProcess, NothingThatAChildDestroysOrChangesAffectsTheParent) {
  std::optional<Pair> pair = connected_pair();
  EXPECT_TRUE(passes_in_child([&] {
    ibv_qp_attr attr{.qp_state = IBV_QPS_ERR};
    EXPECT_EQ(ibv_modify_qp(pair->requester.qp(), &attr, IBV_QP_STATE), EPERM);
    pair.reset();
  }));
  EXPECT_TRUE(delivers(pair->requester, pair->responder));
}

TEST(KernelProcess, ClosingADeviceLeavesNoDescriptor) {
  const std::set<int> before = open_descriptors();
  {
    const Pair pair = connected_pair({.with_channel = true});
    for (const int descriptor : open_descriptors()) {
      EXPECT_TRUE(before.contains(descriptor) || fcntl(descriptor, F_GETFD) == FD_CLOEXEC);
    }
  }
  EXPECT_EQ(open_descriptors(), before);
}

TEST(KernelProcess, FallsBackToEachLegacyCommandUnlessItNeedsTheExtendedOne) {
  if (kernel_has_extended_commands()) GTEST_SKIP() << "needs OLDER_KERNEL=legacy";
  const auto& refused = *static_cast<int*>(dlsym(RTLD_DEFAULT, "older_kernel_refused_commands"));
  const int before = refused;
  Endpoint endpoint;
  endpoint.connect(endpoint.address());
  EXPECT_GE(refused - before, 7);  // The query, two CQs, the QP and its three transitions.
  EXPECT_TRUE(delivers(endpoint, endpoint));

  ibv_qp_attr attr{.rate_limit = 1000};
  EXPECT_EQ(ibv_modify_qp(endpoint.qp(), &attr, IBV_QP_RATE_LIMIT), EOPNOTSUPP);
  ibv_cq_init_attr_ex lossy{.cqe = 1,
                            .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
                            .flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN};
  EXPECT_EQ(refusal(ibv_create_cq_ex(endpoint.device().context(), &lossy)), EOPNOTSUPP);
}

}  // namespace
}  // namespace verbena::test
