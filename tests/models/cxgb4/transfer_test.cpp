// Requests that succeed.
#include <numeric>
#include <thread>

#include "cxgb4/connection.h"

namespace verbena::model::chelsio {
namespace {

TEST_F(AnyProvider, ASendGathersAndScattersItsBytes) {
  ASSERT_EQ(far.receive(1, {far.piece(0, 3), far.piece(100, 50)}), 0);
  ASSERT_EQ(
      near.post(request(2, IBV_WR_SEND), {near.holding(0, "hello"), near.holding(64, " you")}), 0);
  EXPECT_THAT(near.completions(), ElementsAre(is(2, IBV_WC_SEND)));
  const auto received = far.completions();
  ASSERT_THAT(received, ElementsAre(is(1, IBV_WC_RECV)));
  EXPECT_EQ(received[0].byte_len, 9U);
  EXPECT_EQ(received[0].qp_num, far.qp->qp_num);
  EXPECT_EQ(far.text(0, 3) + far.text(100, 6), "hello you");
}

TEST_F(AnyProvider, AWriteAndAReadMoveBytesWithoutTellingThePeer) {
  ASSERT_EQ(near.post(request(1, IBV_WR_RDMA_WRITE), {near.holding(0, "there and back")}), 0);
  ASSERT_EQ(near.post(request(2, IBV_WR_RDMA_READ), {near.piece(100, 14)}), 0);
  const auto done = near.completions();
  ASSERT_THAT(done, ElementsAre(is(1, IBV_WC_RDMA_WRITE), is(2, IBV_WC_RDMA_READ)));
  EXPECT_EQ(done[1].byte_len, 14U);
  EXPECT_EQ(far.text(0, 14), "there and back");
  EXPECT_EQ(near.text(100, 14), "there and back");
  EXPECT_THAT(far.completions(), IsEmpty());
}

// Entries of each size start at every slot of both rings, and the CQs go round many times.
TEST_F(AnyProvider, InlineDataOfEveryLengthSurvivesTheRingsWrapping) {
  for (std::uint32_t turn = 0; turn < 3 * 281; ++turn) {
    const std::uint32_t length = turn * 37 % 281;
    std::iota(near.memory.begin(), near.memory.end(), static_cast<std::uint8_t>(turn));
    const std::string sent = near.text(0, length);
    std::vector<ibv_sge> room(1 + turn % 4, far.piece(300, 1));
    room[0] = far.piece(0, 280);
    ASSERT_EQ(far.receive(turn, room), 0);
    ASSERT_EQ(near.post(request(turn, IBV_WR_SEND, IBV_SEND_SIGNALED | IBV_SEND_INLINE),
                        {near.piece(0, length)}),
              0);
    near.memory[0] ^= 0xff;  // Too late to matter.
    ASSERT_THAT(near.completions(), ElementsAre(is(turn, IBV_WC_SEND)));
    ASSERT_THAT(far.completions(), ElementsAre(is(turn, IBV_WC_RECV)));
    ASSERT_EQ(far.text(0, length), sent);
  }
  ibv_async_event overflow{};  // The adapter's complaint when entries are not given back.
  EXPECT_NE(ibv_get_async_event(context, &overflow), 0);
}

TEST_F(AnyProvider, ASignaledRequestFreesTheUnsignaledOnesBeforeIt) {
  for (std::uint64_t lap = 0; lap < 5; ++lap) {
    for (std::uint32_t count = 1; count < kDepth; ++count) {
      ASSERT_EQ(near.post(request(0, count % 2 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, 0)), 0);
    }
    ASSERT_EQ(near.post(request(lap, IBV_WR_RDMA_WRITE)), 0);
    EXPECT_EQ(std::abs(near.post(request(0, IBV_WR_RDMA_WRITE))), ENOMEM);
    ASSERT_THAT(near.completions(), ElementsAre(is(lap, IBV_WC_RDMA_WRITE)));
  }
}

TEST_F(AnyProvider, RequestsThatOvertakeAReadAreReportedAfterIt) {
  control().inject("hold-reads", 1);
  const ibv_wr_opcode opcodes[] = {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE,
                                   IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE};
  for (std::uint64_t id = 0; id < std::size(opcodes); ++id) {
    ASSERT_EQ(near.post(request(id, opcodes[id]), {near.piece(0, 8)}), 0);
  }
  EXPECT_THAT(near.completions(), ElementsAre(is(0, IBV_WC_RDMA_WRITE)));
  control().inject("hold-reads", 0);
  EXPECT_THAT(near.completions(), ElementsAre(is(1, IBV_WC_RDMA_READ), is(2, IBV_WC_RDMA_WRITE),
                                              is(3, IBV_WC_RDMA_WRITE), is(4, IBV_WC_RDMA_READ),
                                              is(5, IBV_WC_RDMA_WRITE)));
}

TEST_F(OurProvider, ACompletionVouchesForAnUnsignaledReadBeforeIt) {
  control().inject("hold-reads", 1);
  ASSERT_EQ(near.post(request(1, IBV_WR_RDMA_READ, 0), {near.piece(0, 8)}), 0);
  ASSERT_EQ(near.post(request(2, IBV_WR_RDMA_WRITE)), 0);
  EXPECT_THAT(near.completions(), IsEmpty());
  control().inject("hold-reads", 0);
  EXPECT_THAT(near.completions(), ElementsAre(is(2, IBV_WC_RDMA_WRITE)));
}

TEST_F(AnyProvider, TheKernelsOwnCompletionsAreNotReported) {
  ASSERT_EQ(near.receive(1), 0);
  ASSERT_EQ(near.post(request(2, IBV_WR_RDMA_READ)), 0);
  control().inject("setup-read", near.qp->qp_num);
  control().inject("terminate", near.qp->qp_num);
  ibv_wc none{};
  EXPECT_EQ(ibv_poll_cq(near.cq, 1, &none), 0);
  EXPECT_THAT(near.completions(), ElementsAre(is(2, IBV_WC_RDMA_READ)));
}

TEST_F(AnyProvider, AWriteCarriesImmediateDataOnlyOnAT6) {
  ibv_device_attr device{};
  ASSERT_EQ(ibv_query_device(context, &device), 0);
  ibv_send_wr write = request(2, IBV_WR_RDMA_WRITE_WITH_IMM);
  write.imm_data = 0x11223344;
  ASSERT_EQ(far.receive(1), 0);
  const int code = near.post(write, {near.holding(0, "abc")});
  ASSERT_EQ(std::abs(code), device.vendor_part_id >> 12 == 6 ? 0 : EINVAL);
  if (code != 0) return;
  EXPECT_THAT(near.completions(), ElementsAre(is(2, IBV_WC_RDMA_WRITE)));
  const auto received = far.completions();
  ASSERT_THAT(received, ElementsAre(is(1, IBV_WC_RECV_RDMA_WITH_IMM)));
  EXPECT_EQ(received[0].wc_flags, IBV_WC_WITH_IMM);
  EXPECT_EQ(received[0].imm_data, 0x11223344U);
  EXPECT_EQ(far.text(0, 3), "abc");
}

class SendOpcodes : public Connection {
 protected:
  // Sends a message, and checks both completions and whether the key it names still works.
  void check(ibv_wr_opcode opcode, unsigned flags) {
    const bool invalidates = opcode == IBV_WR_SEND_WITH_INV;
    const std::uint32_t key = register_memory(far)->rkey;
    ibv_send_wr send = request(2, opcode, IBV_SEND_SIGNALED | flags);
    send.invalidate_rkey = key;
    ASSERT_EQ(far.receive(1, {far.piece(0, 16)}), 0);
    ASSERT_EQ(ibv_req_notify_cq(far.cq, 1), 0);
    ASSERT_EQ(near.post(send, {near.holding(0, "payload")}), 0);
    EXPECT_EQ(take_events(), flags & IBV_SEND_SOLICITED ? 1 : 0);

    const auto sent = near.completions();
    const auto received = far.completions();
    ASSERT_THAT(sent, ElementsAre(is(2, IBV_WC_SEND)));
    ASSERT_THAT(received, ElementsAre(is(1, IBV_WC_RECV)));
    EXPECT_EQ(sent[0].wc_flags, invalidates ? unsigned{IBV_WC_WITH_INV} : 0);
    EXPECT_EQ(received[0].wc_flags, sent[0].wc_flags);
    EXPECT_EQ(received[0].invalidated_rkey, invalidates ? key : 0);
    EXPECT_EQ(far.text(0, received[0].byte_len), "payload");

    ibv_send_wr write = request(3, IBV_WR_RDMA_WRITE);
    write.wr.rdma.rkey = key;
    ASSERT_EQ(near.post(write, {near.holding(0, "written")}), 0);
    control().run();
    EXPECT_EQ(far.text(0, 7), invalidates ? "payload" : "written");
  }
};
using AnyProviderSend = SendOpcodes;
using OurProviderSend = SendOpcodes;

TEST_F(AnyProviderSend, Plain) { check(IBV_WR_SEND, 0); }
TEST_F(AnyProviderSend, WithInvalidate) { check(IBV_WR_SEND_WITH_INV, 0); }
TEST_F(OurProviderSend, Solicited) { check(IBV_WR_SEND, IBV_SEND_SOLICITED); }
TEST_F(AnyProviderSend, SolicitedWithInvalidate) {
  check(IBV_WR_SEND_WITH_INV, IBV_SEND_SOLICITED);
}

TEST_F(AnyProvider, EachArmingGivesOneEvent) {
  const auto events_for_a_write = [&] {
    EXPECT_EQ(near.post(request(1, IBV_WR_RDMA_WRITE)), 0);
    return take_events();
  };
  EXPECT_EQ(events_for_a_write(), 0);
  for (int turn = 0; turn < 50; ++turn) {
    ASSERT_THAT(near.completions(), testing::Not(IsEmpty()));
    ASSERT_EQ(ibv_req_notify_cq(near.cq, 0), 0);
    ASSERT_EQ(events_for_a_write(), 1);
    ASSERT_EQ(events_for_a_write(), 0);
  }
}

TEST_F(OurProvider, AListOfMoreSlotsThanADoorbellCanCountIsAllCarriedOut) {
  constexpr std::uint32_t kCount = 2000;  // Of five slots each.
  reconnect(kCount);
  ibv_sge data = near.holding(0, std::string(280, 'x'));
  std::vector<ibv_send_wr> list(kCount, request(0, IBV_WR_RDMA_WRITE, IBV_SEND_INLINE));
  for (ibv_send_wr& write : list) {
    write.sg_list = &data;
    write.num_sge = 1;
    write.next = &write + 1;
  }
  list.back() = request(1, IBV_WR_RDMA_WRITE);
  ASSERT_EQ(ibv_post_send(near.qp, list.data(), nullptr), 0);
  EXPECT_THAT(near.completions(), ElementsAre(is(1, IBV_WC_RDMA_WRITE)));
}

TEST_F(OurProvider, OneThreadPostsWhileAnotherPolls) {
  if (traps_doorbells()) GTEST_SKIP() << "a trapped page serves one thread";
  constexpr std::uint64_t kCount = 3000;
  std::jthread poster([&](const std::stop_token& stop) {
    for (std::uint64_t id = 0; id < kCount && !stop.stop_requested();) {
      const int code = near.post(request(id, id % 3 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ));
      ASSERT_THAT(code, testing::AnyOf(0, ENOMEM));
      control().run();
      code == 0 ? void(++id) : std::this_thread::yield();
    }
  });
  for (std::uint64_t id = 0; id < kCount && !HasFailure();) {
    ibv_wc done{};
    if (ibv_poll_cq(near.cq, 1, &done) == 0) {
      std::this_thread::yield();
      continue;
    }
    EXPECT_THAT(done, is(id, id % 3 ? IBV_WC_RDMA_WRITE : IBV_WC_RDMA_READ));
    ++id;
  }
}

}  // namespace
}  // namespace verbena::model::chelsio
