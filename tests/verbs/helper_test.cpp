// The verbs that need no device: rates, names and fork support.

#include <set>
#include <string_view>

#include "support/assertions.h"

namespace verbena::test {
namespace {

TEST(Rate, ConvertsToAndFromMultiplesOfTheBaseRate) {
  constexpr std::pair<ibv_rate, int> kMultiples[] = {{IBV_RATE_2_5_GBPS, 1},
                                                     {IBV_RATE_5_GBPS, 2},
                                                     {IBV_RATE_40_GBPS, 16},
                                                     {IBV_RATE_400_GBPS, 160}};
  for (const auto& [rate, multiple] : kMultiples) {
    EXPECT_EQ(ibv_rate_to_mult(rate), multiple);
    EXPECT_EQ(mult_to_ibv_rate(multiple), rate);
  }
}

TEST(Rate, ConvertsToAndFromMegabitsForEveryRate) {
  EXPECT_EQ(ibv_rate_to_mbps(IBV_RATE_5_GBPS), 5000);
  EXPECT_EQ(ibv_rate_to_mbps(IBV_RATE_100_GBPS), 103125);
  for (int value = IBV_RATE_2_5_GBPS; value <= IBV_RATE_600_GBPS; ++value) {
    EXPECT_EQ(mbps_to_ibv_rate(ibv_rate_to_mbps(static_cast<ibv_rate>(value))), value);
  }
}

TEST(Rate, HasAnAnswerForValuesThatAreNoRate) {
  EXPECT_EQ(ibv_rate_to_mult(IBV_RATE_MAX), -1);
  EXPECT_EQ(ibv_rate_to_mbps(IBV_RATE_MAX), -1);
  EXPECT_EQ(mult_to_ibv_rate(3), IBV_RATE_MAX);
  EXPECT_EQ(mbps_to_ibv_rate(1), IBV_RATE_MAX);
}

template <class Enum>
void expect_distinct_names(const char* (*name_of)(Enum), int last) {
  std::set<std::string_view> names;
  for (int value = 0; value <= last; ++value) {
    EXPECT_TRUE(names.insert(name_of(static_cast<Enum>(value))).second) << value;
  }
}

// Each range includes one value that has no name.
TEST(Name, DiffersForEveryValue) {
  expect_distinct_names(ibv_wc_status_str, IBV_WC_TM_RNDV_INCOMPLETE + 1);
  expect_distinct_names(ibv_event_type_str, IBV_EVENT_WQ_FATAL + 1);
  expect_distinct_names(ibv_port_state_str, IBV_PORT_ACTIVE_DEFER + 1);
  expect_distinct_names(ibv_node_type_str, IBV_NODE_UNSPECIFIED);
}

TEST(Name, IsTheOneThatScriptsSearchLogsFor) {
  EXPECT_STREQ(ibv_wc_status_str(IBV_WC_SUCCESS), "success");
  EXPECT_STREQ(ibv_wc_status_str(IBV_WC_RETRY_EXC_ERR), "transport retry counter exceeded");
}

TEST(ForkSupport, CanBeAskedForAtAnyTime) {
  const Device device;
  const Buffer region(device.pd(), 8);
  EXPECT_EQ(ibv_fork_init(), 0);
  EXPECT_EQ(ibv_is_fork_initialized(), IBV_FORK_UNNEEDED);
}

}  // namespace
}  // namespace verbena::test
