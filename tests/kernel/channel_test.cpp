// The encoder's bytes, as the real kernel judges them.
#include <gtest/gtest.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <unistd.h>

#include <cstring>

#include "providers/uverbs/node.h"
#include "support/bytes.h"
#include "support/device.h"

namespace verbena::uverbs {
namespace {

struct Headers {
  ib_uverbs_cmd_hdr common;
  ib_uverbs_ex_cmd_hdr extension;  // Or the start of a legacy request.
};

class KernelChannel : public testing::Test {
 protected:
  void SetUp() override {
    ib_uverbs_get_context_resp response{};
    ASSERT_TRUE(node.call(kGetContext, {}, response));
    close(static_cast<int>(response.async_fd));
  }

  // Returns errno, or 0 if the kernel accepts the message after `change` has had its way.
  template <class Change>
  int write_changed(Message& message, Change change) {
    const std::span<std::byte> bytes = message.for_write();
    Headers headers{};
    const std::size_t size = std::min(bytes.size(), sizeof headers);
    std::memcpy(&headers, bytes.data(), size);
    change(headers);
    std::memcpy(bytes.data(), &headers, size);
    return write(node.descriptor(), bytes.data(), bytes.size()) == std::ssize(bytes) ? 0 : errno;
  }

  template <class Change>
  int query_extended(Change change) {
    Message message(kQueryDeviceEx, {}, {});
    return write_changed(message, change);
  }

  const test::Device device;
  const std::string path = std::string("/dev/infiniband/") + device.context()->device->dev_name;
  const Node node = Node::open(path.c_str(), RDMA_DRIVER_RXE).value();
};

void unchanged(Headers& /*headers*/) {}

TEST_F(KernelChannel, AcceptsAnExtendedCommand) {
  Message message(kQueryDeviceEx, {}, {});
  ASSERT_EQ(write_changed(message, unchanged), 0);
  ib_uverbs_ex_query_device_resp response{};
  message.deliver(&response);
  EXPECT_EQ(response.base.node_guid, ibv_get_device_guid(device.context()->device));
  EXPECT_GT(response.response_length, sizeof response.base);
}

TEST_F(KernelChannel, RefusesThatCommandWithAWrongWordCount) {
  EXPECT_EQ(query_extended([](Headers& h) { ++h.common.in_words; }), EINVAL);
  EXPECT_EQ(query_extended([](Headers& h) { --h.common.in_words; }), EINVAL);
  EXPECT_EQ(query_extended([](Headers& h) { ++h.extension.provider_in_words; }), EINVAL);
  // As a legacy command counts: in words of four bytes, headers included.
  EXPECT_EQ(query_extended([](Headers& h) { h.common.in_words = 8; }), EINVAL);
}

TEST_F(KernelChannel, RefusesThatCommandWithABadExtension) {
  EXPECT_EQ(query_extended([](Headers& h) { h.extension.cmd_hdr_reserved = 1; }), EINVAL);
  EXPECT_EQ(query_extended([](Headers& h) { h.extension.response = 0; }), EINVAL);
}

TEST_F(KernelChannel, AcceptsALegacyCommandOnlyWithItsWordCounts) {
  Message message(kQueryPort, {.port_num = 1}, {});
  EXPECT_EQ(write_changed(message, unchanged), 0);
  EXPECT_EQ(write_changed(message, [](Headers& h) { ++h.common.in_words; }), EINVAL);
  EXPECT_EQ(write_changed(message, [](Headers& h) { --h.common.out_words; }), ENOSPC);
}

TEST_F(KernelChannel, AnswersTheIoctlAsItAnswersWrite) {
  ASSERT_TRUE(node.uses_ioctl());
  ib_uverbs_ex_query_device_resp by_ioctl{};
  ASSERT_TRUE(node.call(kQueryDeviceEx, {}, by_ioctl));

  Message message(kQueryDeviceEx, {}, {});
  ASSERT_EQ(write_changed(message, unchanged), 0);
  ib_uverbs_ex_query_device_resp by_write{};
  message.deliver(&by_write);
  EXPECT_EQ(test::Bytes(&by_ioctl, sizeof by_ioctl), test::Bytes(&by_write, sizeof by_write));
}

TEST_F(KernelChannel, FallsBackToWriteIfTheDriverIdIsWrong) {
  const Node guessed = Node::open(path.c_str(), RDMA_DRIVER_CXGB4).value();
  EXPECT_FALSE(guessed.uses_ioctl());
  ib_uverbs_get_context_resp response{};
  ASSERT_TRUE(guessed.call(kGetContext, {}, response));
  EXPECT_EQ(close(static_cast<int>(response.async_fd)), 0);
}

}  // namespace
}  // namespace verbena::uverbs
