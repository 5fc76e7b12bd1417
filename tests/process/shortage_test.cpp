// Running out of descriptors or memory, at each point in turn. A verb may then fail, but nothing
// crashes, hangs or leaks, and all works again once the shortage is over.
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>
#include <optional>

#include "process/allocation_count.h"
#include "support/assertions.h"
#include "support/build_kind.h"
#include "support/process.h"
#include "support/procfs.h"
#include "support/xrc.h"

namespace verbena::test {
namespace {

class LoweredLimit {
 public:
  LoweredLimit(int resource, rlim_t value) : resource_(resource) {
    require_system(getrlimit(resource, &original_), "getrlimit");
    const rlimit lowered{value, original_.rlim_max};
    require_system(setrlimit(resource, &lowered), "setrlimit");
  }
  LoweredLimit(const LoweredLimit&) = delete;
  LoweredLimit& operator=(const LoweredLimit&) = delete;
  ~LoweredLimit() { setrlimit(resource_, &original_); }

 private:
  int resource_;
  rlimit original_{};
};

std::shared_ptr<void> limit_descriptors(std::size_t spare) {
  const std::set<int> open = open_descriptors();
  int limit = 0;
  for (; spare != 0 || open.contains(limit); ++limit) spare -= open.contains(limit) ? 0 : 1;
  return std::make_shared<LoweredLimit>(RLIMIT_NOFILE, limit);
}

std::shared_ptr<void> limit_address_space(std::size_t spare) {
  constexpr std::size_t kStep = std::size_t{160} * 1024;
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return std::make_shared<LoweredLimit>(RLIMIT_AS, pages * page_size() + spare * kStep);
}

std::shared_ptr<void> limit_allocations(std::size_t spare) {
  std::shared_ptr<void> lifter(nullptr, [](void*) { fail_allocations_after(std::nullopt); });
  fail_allocations_after(spare);
  return lifter;
}

// The shortage lasts as long as the result.
using Impose = std::shared_ptr<void> (*)(std::size_t spare);
constexpr std::array<Impose, 3> kShortages{limit_descriptors, limit_address_space,
                                           limit_allocations};

// From opening the device to closing it. True if a write went through.
bool try_a_connection(const Channel& test, const Address& peer, bool& has_answered) try {
  Endpoint self({.with_channel = true, .connection = kImpatient});
  test.send(std::optional(self.address()));
  has_answered = true;
  test.await();
  self.connect(peer);
  return self.execute({IBV_WR_RDMA_WRITE, {self.sge(8)}, self.peer_memory()}) == IBV_WC_SUCCESS;
} catch (const std::bad_alloc&) {
  return false;  // In the test's own helpers.
} catch (const std::runtime_error& refusal) {
  EXPECT_EQ(std::string_view(refusal.what()).find("never came"), std::string_view::npos);
  return false;
}

void live_in_want(const Channel& test) {
  const Impose impose = kShortages.at(test.receive<std::size_t>());
  const std::set<int> descriptors = open_descriptors();
  bool has_succeeded = false;
  for (std::size_t spare = 0; !has_succeeded; ++spare) {
    const auto peer = test.receive<Address>();
    bool has_answered = false;
    {
      const std::shared_ptr<void> shortage = impose(spare);
      has_succeeded = try_a_connection(test, peer, has_answered);
    }
    if (!has_answered) test.send(std::optional<Address>());
    EXPECT_EQ(open_descriptors(), descriptors) << "with " << spare << " to spare";
    EXPECT_EQ(link_memory_bytes(), 0U) << "with " << spare << " to spare";
    test.send(has_succeeded);
  }
}

class Shortage : public testing::TestWithParam<std::size_t> {};
constexpr std::array kShortageNames{"Descriptors", "AddressSpace", "Allocations"};
INSTANTIATE_TEST_SUITE_P(, Shortage, testing::Range(std::size_t{0}, kShortages.size()),
                         [](const auto& instance) { return kShortageNames[instance.param]; });

TEST_P(Shortage, FailsAVerbAndNothingElse) {
  if (kUnderSanitizer) GTEST_SKIP() << "a sanitizer cannot do without either";
  Process pauper(live_in_want);
  pauper.send(GetParam());
  const auto device = std::make_shared<Device>();
  int failures = 0;
  for (;; ++failures) {
    ASSERT_LT(failures, 2000) << pauper.errors();
    Endpoint self({.connection = kImpatient, .device = device});
    pauper.send(self.address());
    const auto address = pauper.receive<std::optional<Address>>();
    if (address) {
      self.connect(*address);
      pauper.notify();
    }
    const bool has_succeeded = pauper.receive<bool>();
    if (address) {
      EXPECT_EQ(self.execute({}), IBV_WC_RETRY_EXC_ERR);
    }
    if (has_succeeded) break;
  }
  EXPECT_GT(failures, 3);
  EXPECT_TRUE(pauper.exits_cleanly());
}

// More often than there are QP numbers, at each allocation in turn.
void fail_to_make_qps(const Channel&) {
  constexpr int kTries = (1 << 14) + 1;
  const Endpoint first;
  ibv_cq* const cq = first.send_cq();
  const auto try_with = [&](std::size_t spare) {
    const std::shared_ptr<void> shortage = limit_allocations(spare);
    return first.device().try_create_qp(cq, {.max_send_wr = 1, .max_recv_wr = 1});
  };
  for (std::size_t spare = 0; spare < 32; ++spare) {
    for (int i = 0; i < kTries; ++i) {
      if (const Owned<ibv_qp> made{try_with(spare)}) {
        EXPECT_GT(spare, 0U);
        return;
      }
    }
  }
  ADD_FAILURE() << "no QP can be made any more";
}

TEST(ShortageOfMemory, CostsNoQpNumbers) {
  if (kUnderSanitizer) GTEST_SKIP() << "a sanitizer owns the allocator";
  EXPECT_TRUE(Process(fail_to_make_qps, {"VERBENA_QUIET=1"}).exits_cleanly());
}

void fail_to_open_a_target(const Channel&) {
  Endpoint target({.type = IBV_QPT_XRC_RECV});
  const std::uint32_t number = target.qp()->qp_num;
  std::size_t spare = 0;
  for (Owned<ibv_qp> handle; !handle; ++spare) {
    const std::shared_ptr<void> shortage = limit_allocations(spare);
    handle.reset(try_open_qp(target.xrcd(), number));
  }
  EXPECT_GT(spare, 1U);
  target.destroy_qp();
  EXPECT_EQ(refusal(try_open_qp(target.xrcd(), number)), EINVAL);
}

TEST(ShortageOfMemory, LeavesNoHandleOnAnXrcTarget) {
  if (kUnderSanitizer) GTEST_SKIP() << "a sanitizer owns the allocator";
  EXPECT_TRUE(Process(fail_to_open_a_target, {"VERBENA_QUIET=1"}).exits_cleanly());
}

}  // namespace
}  // namespace verbena::test
