// Structures have grown over the releases, and a program of any age gets exactly its own size.
#include <gmock/gmock.h>
#include <infiniband/verbs.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace {

class CallersSize : public testing::Test {
 protected:
  static constexpr std::uint8_t kUntouched = 0xa5;

  void SetUp() override {
    bytes.fill(kUntouched);
    ibv_device** devices = ibv_get_device_list(nullptr);
    ASSERT_NE(devices, nullptr);
    context = ibv_open_device(devices[0]);
    ibv_free_device_list(devices);
    ASSERT_NE(context, nullptr);
  }
  void TearDown() override { ibv_close_device(context); }

  template <class T>
  T* as(std::size_t offset = 0) {
    return reinterpret_cast<T*>(&bytes[offset]);
  }
  [[nodiscard]] bool holds_only(std::uint8_t value, std::size_t from, std::size_t to) const {
    return std::all_of(bytes.begin() + from, bytes.begin() + to,
                       [&](auto b) { return b == value; });
  }
  [[nodiscard]] bool untouched_from(std::size_t from) const {
    return holds_only(kUntouched, from, bytes.size());
  }

  ibv_context* context = nullptr;
  alignas(8) std::array<std::uint8_t, 1024> bytes{};
};

TEST_F(CallersSize, TheExportedPortQueryWritesTheOriginalFortyEightBytes) {
  ASSERT_EQ((ibv_query_port)(context, 1, as<_compat_ibv_port_attr>()), 0);
  EXPECT_EQ(as<ibv_port_attr>()->state, IBV_PORT_ACTIVE);
  EXPECT_NE(bytes[47], kUntouched);
  EXPECT_TRUE(untouched_from(48));
}

TEST_F(CallersSize, ANewerPortStructureGetsZerosInItsNewFields) {
  ASSERT_EQ(verbs_get_ctx(context)->query_port(context, 1, as<ibv_port_attr>(), 80), 0);
  EXPECT_EQ(as<ibv_port_attr>()->state, IBV_PORT_ACTIVE);
  EXPECT_TRUE(holds_only(0, sizeof(ibv_port_attr), 80));
  EXPECT_TRUE(untouched_from(80));
}

TEST_F(CallersSize, AnOlderDeviceStructureIsNotOverrun) {
  constexpr std::size_t kSize = offsetof(ibv_device_attr_ex, completion_timestamp_mask);
  ASSERT_EQ(
      verbs_get_ctx(context)->query_device_ex(context, nullptr, as<ibv_device_attr_ex>(), kSize),
      0);
  EXPECT_EQ(as<ibv_device_attr_ex>()->orig_attr.phys_port_cnt, 1);
  EXPECT_TRUE(untouched_from(kSize));
}

TEST_F(CallersSize, GidTableEntriesAreAsFarApartAsTheCallerSays) {
  constexpr std::size_t kStride = sizeof(ibv_gid_entry) + 16;
  ASSERT_EQ(_ibv_query_gid_table(context, as<ibv_gid_entry>(), 8, 0, kStride), 2);
  EXPECT_EQ(as<ibv_gid_entry>(kStride)->gid_index, 1);
  EXPECT_TRUE(holds_only(0, sizeof(ibv_gid_entry), kStride));
  EXPECT_TRUE(untouched_from(2 * kStride));
}

TEST_F(CallersSize, AGidEntryTooSmallToHoldOneIsRefused) {
  EXPECT_EQ(_ibv_query_gid_ex(context, 1, 0, as<ibv_gid_entry>(), 0, 16), EINVAL);
  EXPECT_TRUE(untouched_from(0));
}

TEST_F(CallersSize, NoSlotThatAProgramCouldCallIsEmpty) {
  std::array<void*, sizeof(ibv_context_ops) / sizeof(void*)> ops{};
  std::memcpy(ops.data(), &context->ops, sizeof ops);
  EXPECT_THAT(ops, testing::Each(testing::NotNull()));

  // The three are `priv` and two placeholders.
  std::array<void*, offsetof(verbs_context, _ABI_placeholder3) / sizeof(void*)> extended{};
  std::memcpy(extended.data(), verbs_get_ctx(context), sizeof extended);
  EXPECT_EQ(std::ranges::count(extended, nullptr), 3);
}

}  // namespace
