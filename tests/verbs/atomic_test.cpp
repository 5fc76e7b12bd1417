// Compare-and-swap and fetch-add.

#include "support/assertions.h"
#include "support/transports.h"

namespace verbena::test {
namespace {

class Atomic : public TransportTest {};
VERBENA_TEST_ON(Atomic, through_both_apis({IBV_QPT_RC, IBV_QPT_XRC_SEND}));

Request compare_swap(const Endpoint& requester, std::uint64_t expected, std::uint64_t desired) {
  return {.opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
          .local = {requester.sge(8)},
          .remote = requester.peer_memory(),
          .compare_or_add = expected,
          .swap = desired};
}

TEST_P(Atomic, FetchAddReturnsTheOldValueAndCarriesAcrossTheWholeWord) {
  const auto [requester, target] = make_pair();
  target.buffer().write(word(0x1ffffffff));
  requester.post(fetch_add(requester, requester.peer_memory(), 0x100000002));
  const ibv_wc completion = requester.next_send();
  EXPECT_TRUE(succeeded(completion, IBV_WC_FETCH_ADD));
  EXPECT_EQ(completion.byte_len, 8U);
  EXPECT_EQ(requester.read(16), word(0x1ffffffff) + zeros(8));
  EXPECT_EQ(target.read(16), word(0x300000001) + zeros(8));
}

TEST_P(Atomic, FetchAddWrapsAround) {
  const auto [requester, target] = make_pair();
  target.buffer().write(word(UINT64_MAX));
  EXPECT_EQ(requester.execute(fetch_add(requester, requester.peer_memory(), 3)), IBV_WC_SUCCESS);
  EXPECT_EQ(target.read(16), word(2) + zeros(8));
}

TEST_P(Atomic, CompareSwapSwapsAnEqualValue) {
  const auto [requester, target] = make_pair();
  target.buffer().write(word(0x0102030405060708));
  requester.post(compare_swap(requester, 0x0102030405060708, 0x1112131415161718));
  EXPECT_TRUE(succeeded(requester.next_send(), IBV_WC_COMP_SWAP));
  EXPECT_EQ(requester.read(8), word(0x0102030405060708));
  EXPECT_EQ(target.read(8), word(0x1112131415161718));
}

TEST_P(Atomic, CompareSwapLeavesAnotherValueAndReturnsIt) {
  const auto [requester, target] = make_pair();
  target.buffer().write(word(0x100000005));
  EXPECT_EQ(requester.execute(compare_swap(requester, 5, 6)), IBV_WC_SUCCESS);
  EXPECT_EQ(requester.read(8), word(0x100000005));
  EXPECT_EQ(target.read(8), word(0x100000005));
}

TEST_P(Atomic, ManyAtOnceEachRunOnceAndInOrder) {
  constexpr std::uint64_t kCount = 50;
  const auto [requester, target] = make_pair();
  Request request = fetch_add(requester, requester.peer_memory(), 1);
  for (request.id = 0; request.id < kCount; ++request.id) {
    request.local = {requester.sge(8, 8 * request.id)};
    requester.post(request);
  }
  for (std::uint64_t i = 0; i < kCount; ++i) {
    EXPECT_TRUE(succeeded(requester.next_send(), IBV_WC_FETCH_ADD, i));
    EXPECT_EQ(requester.read(8, 8 * i), word(i));
  }
  EXPECT_EQ(target.read(8), word(kCount));
}

TEST_P(Atomic, IsAnInvalidRequestWhenMisaligned) {
  const auto [requester, target] = make_pair();
  EXPECT_EQ(requester.execute(fetch_add(requester, requester.peer_memory(4), 1)),
            IBV_WC_REM_INV_REQ_ERR);
  EXPECT_EQ(target.device().next_event(), (Event{IBV_EVENT_QP_REQ_ERR, target.qp()}));
  EXPECT_EQ(requester.state(), IBV_QPS_ERR);
  EXPECT_EQ(target.state(), IBV_QPS_ERR);
  EXPECT_EQ(target.read(16), zeros(16));
}

TEST_P(Atomic, NeverRunsWithoutRoomForItsResult) {
  const auto [requester, target] = make_pair();
  Request request = fetch_add(requester, requester.peer_memory(), 1);
  request.local = {requester.sge(4)};
  // Adapters differ on whether the post or the completion says so.
  const int code = requester.try_post(request);
  EXPECT_TRUE(code == EINVAL || (code == 0 && failed(requester.next_send(), IBV_WC_LOC_LEN_ERR)));
  EXPECT_EQ(target.read(8), zeros(8));
}

}  // namespace
}  // namespace verbena::test
