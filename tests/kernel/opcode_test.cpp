// On rxe, each value of ibv_wr_opcode either does what its name says or is refused.
#include <cstring>

#include "support/assertions.h"
#include "support/transports.h"
#include "support/window.h"

namespace verbena::test {
namespace {

constexpr std::uint32_t kImmediate = 0x01020304;

class RxeOpcode : public TransportTest {
 protected:
  // Whether ibv_post_send(3) gives this QP type the opcode, and rxe implements it there.
  static bool is_offered(unsigned opcode) {
    if (opcode == IBV_WR_SEND || opcode == IBV_WR_SEND_WITH_IMM) return true;
    if (type() == IBV_QPT_UD) return false;
    if (opcode <= IBV_WR_RDMA_WRITE_WITH_IMM || opcode == IBV_WR_BIND_MW) return true;
    return type() == IBV_QPT_RC && opcode <= IBV_WR_SEND_WITH_INV;
  }

  void SetUp() override {
    if (type() == IBV_QPT_UD) return;
    options.send_ops |=
        IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM | IBV_QP_EX_WITH_BIND_MW;
    if (type() == IBV_QPT_UC) return;
    options.send_ops |= IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP |
                        IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD | IBV_QP_EX_WITH_LOCAL_INV |
                        IBV_QP_EX_WITH_SEND_WITH_INV;
  }

  Options options{.send_ops = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM};
};
class RxeConnectedOpcode : public RxeOpcode {};
class RxeReliableOpcode : public RxeOpcode {};
class RxeOtherOpcode : public RxeOpcode {};
VERBENA_TEST_ON(RxeOpcode, through_both_apis({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}));
VERBENA_TEST_ON(RxeConnectedOpcode, through_both_apis({IBV_QPT_RC, IBV_QPT_UC}));
VERBENA_TEST_ON(RxeReliableOpcode, through_both_apis({IBV_QPT_RC}));
VERBENA_TEST_ON(RxeOtherOpcode, through_post_send({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}));

// rxe reports a GRH on every receive.
unsigned flags_of(const ibv_wc& arrival) { return arrival.wc_flags & ~IBV_WC_GRH; }

Request write_to(const Endpoint& requester, Remote place) {
  return {IBV_WR_RDMA_WRITE, {requester.stage(pattern(8))}, place};
}

TEST_P(RxeOpcode, SendsWithAndWithoutAnImmediate) {
  const auto [requester, responder] = make_pair(options);
  for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_SEND_WITH_IMM}) {
    const Bytes message = pattern(100, opcode);
    responder.post_receive({responder.sge(200)});
    requester.post(
        {.opcode = opcode, .local = {requester.stage(message)}, .immediate = kImmediate});
    EXPECT_TRUE(succeeded(requester.next_send(), IBV_WC_SEND));
    const ibv_wc arrival = responder.next_receive();
    EXPECT_TRUE(received(arrival, responder.header_size() + 100));
    EXPECT_EQ(responder.read(100, responder.header_size()), message);
    EXPECT_EQ(flags_of(arrival), opcode == IBV_WR_SEND ? 0 : IBV_WC_WITH_IMM);
    EXPECT_TRUE(opcode == IBV_WR_SEND || arrival.imm_data == kImmediate);
  }
}

TEST_P(RxeConnectedOpcode, WritesWithAndWithoutAnImmediate) {
  const auto [requester, responder] = make_pair(options);
  responder.post_receive({});
  requester.post(write_to(requester, requester.peer_memory()));
  EXPECT_TRUE(succeeded(requester.next_send(), IBV_WC_RDMA_WRITE));
  Request announced = write_to(requester, requester.peer_memory(8));
  announced.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  announced.immediate = kImmediate;
  requester.post(announced);
  EXPECT_TRUE(succeeded(requester.next_send(), IBV_WC_RDMA_WRITE));

  const ibv_wc arrival = responder.next_receive();
  EXPECT_TRUE(succeeded(arrival, IBV_WC_RECV_RDMA_WITH_IMM));
  EXPECT_EQ(arrival.imm_data, kImmediate);
  EXPECT_EQ(responder.read(16), pattern(8) + pattern(8));
}

TEST_P(RxeConnectedOpcode, BindsAWindowThatThePeerCanWriteThrough) {
  const auto [requester, responder] = make_pair(options);
  const Owned<ibv_mw> window = own(ibv_alloc_mw(responder.pd(), IBV_MW_TYPE_2));
  const Request bind = bind_request(window.get(), responder.buffer());
  responder.post(bind);
  EXPECT_TRUE(succeeded(responder.next_send(), IBV_WC_BIND_MW));
  requester.post(write_to(requester, {responder.buffer().address(), bind.key}));
  EXPECT_TRUE(eventually([&, &target = responder] { return target.read(8) == pattern(8); }));
}

TEST_P(RxeReliableOpcode, ReadsAndLeavesTheKeysValid) {
  const auto [requester, responder] = make_pair(options);
  for (const std::uint32_t seed : {1, 2}) {
    responder.buffer().write(pattern(3000, seed));
    requester.post({IBV_WR_RDMA_READ, {requester.sge(3000)}, requester.peer_memory()});
    EXPECT_TRUE(succeeded(requester.next_send(), IBV_WC_RDMA_READ));
    EXPECT_EQ(requester.read(3000), pattern(3000, seed));
  }
}

TEST_P(RxeReliableOpcode, AddsAndSwaps) {
  const auto [requester, responder] = make_pair(options);
  responder.buffer().write(word(5));
  requester.post(fetch_add(requester, requester.peer_memory(), 2));
  EXPECT_TRUE(succeeded(requester.next_send(), IBV_WC_FETCH_ADD));
  EXPECT_EQ(requester.read(8), word(5));
  requester.post({.opcode = IBV_WR_ATOMIC_CMP_AND_SWP,
                  .local = {requester.sge(8)},
                  .remote = requester.peer_memory(),
                  .compare_or_add = 7,
                  .swap = 40});
  EXPECT_TRUE(succeeded(requester.next_send(), IBV_WC_COMP_SWAP));
  EXPECT_EQ(requester.read(8), word(7));
  EXPECT_EQ(responder.read(8), word(40));
}

TEST_P(RxeReliableOpcode, InvalidatesALocalKey) {
  const auto [requester, responder] = make_pair(options);
  const BoundWindow window = bind_window(responder);
  EXPECT_EQ(requester.execute(write_to(requester, window.remote)), IBV_WC_SUCCESS);
  responder.post({.opcode = IBV_WR_LOCAL_INV, .key = window.remote.key});
  EXPECT_TRUE(succeeded(responder.next_send(), IBV_WC_LOCAL_INV));
  EXPECT_EQ(requester.execute(write_to(requester, window.remote)), IBV_WC_REM_ACCESS_ERR);
}

TEST_P(RxeReliableOpcode, InvalidatesARemoteKeyAndTellsTheReceiver) {
  const auto [requester, responder] = make_pair(options);
  const BoundWindow window = bind_window(responder);
  responder.post_receive({responder.sge(8)});
  requester.post(
      {.opcode = IBV_WR_SEND_WITH_INV, .local = {requester.sge(8)}, .key = window.remote.key});
  EXPECT_TRUE(succeeded(requester.next_send(), IBV_WC_SEND));
  const ibv_wc arrival = responder.next_receive();
  EXPECT_EQ(flags_of(arrival), IBV_WC_WITH_INV);  // The kernel's bit is IBV_WC_IP_CSUM_OK's.
  EXPECT_EQ(arrival.invalidated_rkey, window.remote.key);
  EXPECT_EQ(requester.execute(write_to(requester, window.remote)), IBV_WC_REM_ACCESS_ERR);
}

TEST_P(RxeOtherOpcode, IsRefusedAfterTheRequestsBeforeItHaveBeenPosted) {
  auto [requester, responder] = make_pair();
  responder.buffer().write(pattern(8, 2), 512);
  Request good{.local = {requester.sge(8)}, .id = 1};
  Request other{IBV_WR_RDMA_READ, {requester.sge(8, 512)}, requester.peer_memory(512), 2};
  for (unsigned opcode = 0; opcode < 40; ++opcode) {
    if (is_offered(opcode)) continue;
    SCOPED_TRACE(opcode);
    ibv_send_wr first = to_send_wr(good, type(), requester.destination());
    ibv_send_wr second = to_send_wr(other, type(), requester.destination());
    std::memcpy(&second.opcode, &opcode, sizeof opcode);
    first.next = &second;
    responder.post_receive({responder.sge(100)});

    ibv_send_wr* refused = nullptr;
    ASSERT_EQ(ibv_post_send(requester.qp(), &first, &refused), EINVAL);
    EXPECT_EQ(refused, &second);
    EXPECT_TRUE(succeeded(requester.next_send(), IBV_WC_SEND, 1));
    EXPECT_TRUE(received(responder.next_receive(), responder.header_size() + 8));
  }
  EXPECT_EQ(requester.read(8, 512), zeros(8));  // To the kernel, IBV_WR_DRIVER1's 11 is a read.
  EXPECT_TRUE(delivers(requester, responder));
}

}  // namespace
}  // namespace verbena::test
