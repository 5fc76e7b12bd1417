// The harness is as strict about a command's sizes as the kernel, or passing on it would mean
// little.
#include <rdma/ib_user_verbs.h>
#include <unistd.h>

#include "cxgb4/connection.h"

namespace verbena::model::chelsio {
namespace {

using Harness = Connection;

template <class Command>
int errno_of(ibv_context* context, Command command, auto change) {
  change(command);
  return write(context->cmd_fd, &command, sizeof command) == sizeof command ? 0 : errno;
}

TEST_F(Harness, ChecksALegacyCommandsSizes) {
  ib_uverbs_query_device_resp response{};
  const struct {
    ib_uverbs_cmd_hdr header;
    std::uint64_t response;
  } good{{IB_USER_VERBS_CMD_QUERY_DEVICE, 4, sizeof response / 4},
         reinterpret_cast<std::uintptr_t>(&response)};
  EXPECT_EQ(errno_of(context, good, [](auto&) {}), 0);
  EXPECT_EQ(response.vendor_id, 0x1425U);
  EXPECT_EQ(errno_of(context, good, [](auto& bad) { bad.header.in_words = 2; }), EINVAL);
  EXPECT_EQ(errno_of(context, good, [](auto& bad) { --bad.header.out_words; }), ENOSPC);
  EXPECT_EQ(errno_of(context, good, [](auto& bad) { bad.header.command |= 0x100; }), EINVAL);
  EXPECT_EQ(errno_of(context, good, [](auto& bad) { bad.header.command = 0xff; }), EOPNOTSUPP);
  EXPECT_EQ(errno_of(context, good, [](auto& bad) { bad.response = 0; }), EFAULT);
}

TEST_F(Harness, ChecksAnExtendedCommandsSizes) {
  ib_uverbs_ex_query_device_resp response{};
  const struct {
    ib_uverbs_cmd_hdr header;
    ib_uverbs_ex_cmd_hdr extension;
    ib_uverbs_ex_query_device request;
  } good{
      {IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_QUERY_DEVICE, 1, sizeof response / 8},
      {reinterpret_cast<std::uintptr_t>(&response)}};
  EXPECT_EQ(errno_of(context, good, [](auto&) {}), 0);
  EXPECT_EQ(response.response_length, sizeof response);
  EXPECT_EQ(errno_of(context, good, [](auto& bad) { bad.header.in_words = 4; }), EINVAL);
  EXPECT_EQ(errno_of(context, good, [](auto& bad) { bad.header.out_words = 22; }), ENOSPC);
  EXPECT_EQ(errno_of(context, good, [](auto& bad) { bad.extension.response = 0; }), EINVAL);
  EXPECT_EQ(errno_of(context, good, [](auto& bad) { bad.extension.cmd_hdr_reserved = 1; }), EINVAL);
}

}  // namespace
}  // namespace verbena::model::chelsio
