// One-sided requests that the target refuses.

#include <array>

#include "support/assertions.h"

namespace verbena::test {
namespace {

class RemoteError : public testing::TestWithParam<ibv_wr_opcode> {
 protected:
  // The access flag that this test's operation needs.
  static unsigned right() {
    if (GetParam() == IBV_WR_RDMA_READ) return IBV_ACCESS_REMOTE_READ;
    const bool writes = GetParam() == IBV_WR_RDMA_WRITE || GetParam() == IBV_WR_RDMA_WRITE_WITH_IMM;
    return writes ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_ATOMIC;
  }

  [[nodiscard]] Request aimed_at(Remote remote, unsigned flags) const {
    return {.opcode = GetParam(),
            .local = {requester.stage(pattern(8))},
            .remote = remote,
            .id = 1,
            .flags = flags,
            .compare_or_add = GetParam() == IBV_WR_ATOMIC_CMP_AND_SWP ? 0U : 1U,
            .swap = 1};
  }

  void set_target_rights(unsigned rights) const {
    require_success(try_modify(target.qp(), {{.qp_access_flags = rights}, IBV_QP_ACCESS_FLAGS}),
                    "ibv_modify_qp");
  }

  // Both QPs end in ERR and flush what else they held, and no memory changes.
  void expect_refused(const Pages& memory, Remote remote,
                      ibv_wc_status status = IBV_WC_REM_ACCESS_ERR,
                      ibv_event_type event = IBV_EVENT_QP_ACCESS_ERR) const {
    requester.post_receive({}, 3);
    target.post_receive({}, 4);
    requester.post(aimed_at(remote, 0));  // A failure completes even when unsignaled.
    requester.post({.id = 2});

    EXPECT_TRUE(failed(requester.next_send(), status, 1));
    EXPECT_TRUE(flushed(requester.next_send(), 2));
    EXPECT_TRUE(flushed(requester.next_receive(), 3));
    EXPECT_EQ(target.device().next_event(), (Event{event, target.qp()}));
    EXPECT_TRUE(flushed(target.next_receive(), 4));
    EXPECT_EQ(requester.state(), IBV_QPS_ERR);
    EXPECT_EQ(target.state(), IBV_QPS_ERR);
    EXPECT_FALSE(requester.device().has_event());
    EXPECT_EQ(requester.read(8), pattern(8));
    EXPECT_EQ(memory.read(memory.size()), zeros(memory.size()));
  }

  Pair pair = connected_pair();
  const Endpoint& requester = pair.requester;
  const Endpoint& target = pair.responder;
};

std::string one_sided_name(const testing::TestParamInfo<ibv_wr_opcode>& info) {
  return std::array{"Write", "WriteImm", "Read", "CompareSwap", "FetchAdd"}.at(info.index);
}
INSTANTIATE_TEST_SUITE_P(, RemoteError,
                         testing::Values(IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
                                         IBV_WR_RDMA_READ, IBV_WR_ATOMIC_CMP_AND_SWP,
                                         IBV_WR_ATOMIC_FETCH_AND_ADD),
                         one_sided_name);

TEST_P(RemoteError, DoesNotHappenWithJustTheRightThatIsNeeded) {
  set_target_rights(right());
  const Buffer region(target.pd(), 8, IBV_ACCESS_LOCAL_WRITE | right());
  target.post_receive({});
  EXPECT_EQ(requester.execute(aimed_at(region.remote(), IBV_SEND_SIGNALED)), IBV_WC_SUCCESS);
}

TEST_P(RemoteError, FollowsAWrongKey) {
  const Buffer region(target.pd(), 64);
  expect_refused(region, stale(region.remote()));
}

TEST_P(RemoteError, FollowsTheKeyOfADeregisteredRegion) {
  Buffer region(target.pd(), 64);
  const Remote remote = region.remote();
  region.deregister();
  const Owned<ibv_mr> successor = own(ibv_reg_mr(target.pd(), region.data(), 64, kFullAccess));
  expect_refused(region, remote);
}

TEST_P(RemoteError, FollowsARangeThatEndsOneByteTooLate) {
  const Buffer region(target.pd(), 63);
  expect_refused(region, region.remote(56));
}

TEST_P(RemoteError, FollowsARangeThatStartsOneByteTooEarly) {
  const Pages pages(64);
  const Owned<ibv_mr> mr = own(ibv_reg_mr(target.pd(), pages.data() + 1, 63, kFullAccess));
  expect_refused(pages, {pages.address(), mr->rkey});
}

TEST_P(RemoteError, FollowsARangeThatWrapsAroundTheAddressSpace) {
  const Buffer region(target.pd(), 64);
  expect_refused(region, {UINT64_MAX - 7, region.mr()->rkey});
}

TEST_P(RemoteError, FollowsARegionWithoutTheRight) {
  const Buffer region(target.pd(), 64, kFullAccess & ~right());
  expect_refused(region, region.remote());
}

TEST_P(RemoteError, FollowsARegionOfAnotherDomain) {
  const Owned<ibv_pd> other = target.device().create_pd();
  const Buffer region(other.get(), 64);
  expect_refused(region, region.remote());
}

TEST_P(RemoteError, IsAnInvalidRequestWhenTheQpLacksTheRight) {
  set_target_rights(kRemoteAccess & ~right());
  const Buffer region(target.pd(), 64);
  expect_refused(region, region.remote(), IBV_WC_REM_INV_REQ_ERR, IBV_EVENT_QP_REQ_ERR);
}

void expect_invalid_request(const Pair& pair, ibv_wr_opcode opcode, std::size_t length) {
  const auto& [requester, target] = pair;
  EXPECT_EQ(requester.execute({opcode, {requester.sge(length)}, requester.peer_memory()}),
            IBV_WC_REM_INV_REQ_ERR);
  EXPECT_EQ(target.device().next_event(), (Event{IBV_EVENT_QP_REQ_ERR, target.qp()}));
  EXPECT_EQ(requester.state(), IBV_QPS_ERR);
  EXPECT_EQ(target.state(), IBV_QPS_ERR);
}

TEST(InvalidRequest, FollowsAReadFromAQpWithNoResponderResources) {
  expect_invalid_request(connected_pair({}, {.connection = {.max_dest_rd_atomic = 0}}),
                         IBV_WR_RDMA_READ, 8);
}

TEST(InvalidRequest, FollowsPacketsOfAnotherMtu) {
  const Options small{.connection = {.mtu = IBV_MTU_256}};
  expect_invalid_request(connected_pair({}, small), IBV_WR_RDMA_WRITE, 3000);
  expect_invalid_request(connected_pair(small, {}), IBV_WR_RDMA_WRITE, 3000);
}

TEST(InvalidRequest, DoesNotFollowDifferentMtusWhileMessagesFitBoth) {
  const auto [sender, receiver] = connected_pair({.connection = {.mtu = IBV_MTU_256}}, {});
  EXPECT_TRUE(delivers(sender, receiver));
  EXPECT_TRUE(delivers(receiver, sender));
}

TEST(RefusedWrite, ChangesNothingEvenWhenOnlyItsEndIsOutOfRange) {
  constexpr std::size_t kSize = 1 << 20;
  const auto [writer, target] = connected_pair({.buffer_size = kSize});
  const ibv_sge data = writer.stage(pattern(kSize));
  EXPECT_EQ(writer.execute({IBV_WR_RDMA_WRITE, {data}, writer.peer_memory(1)}),
            IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(target.read(kSize), zeros(kSize));
}

TEST(RefusedWrite, LetsEarlierRequestsSucceedAndStopsLaterOnes) {
  constexpr std::size_t kLong = 1 << 20;
  const auto [writer, target] = connected_pair({.buffer_size = 2 * kLong});
  target.buffer().write(pattern(kLong, 2), kLong);
  const ibv_sge data = writer.stage(pattern(8));
  writer.post({IBV_WR_RDMA_WRITE, {data}, writer.peer_memory(0), 1});
  writer.post({IBV_WR_RDMA_READ, {writer.sge(kLong, kLong)}, writer.peer_memory(kLong), 2});
  writer.post({IBV_WR_RDMA_WRITE, {data}, stale(writer.peer_memory(8)), 3});
  writer.post({IBV_WR_RDMA_WRITE, {data}, writer.peer_memory(16), 4});

  EXPECT_TRUE(succeeded(writer.next_send(), IBV_WC_RDMA_WRITE, 1));
  EXPECT_TRUE(succeeded(writer.next_send(), IBV_WC_RDMA_READ, 2));
  EXPECT_TRUE(failed(writer.next_send(), IBV_WC_REM_ACCESS_ERR, 3));
  EXPECT_TRUE(flushed(writer.next_send(), 4));
  EXPECT_EQ(writer.read(kLong, kLong), pattern(kLong, 2));
  EXPECT_EQ(target.read(24), pattern(8) + zeros(16));
}

}  // namespace
}  // namespace verbena::test
