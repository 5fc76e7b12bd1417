// Shared receive queues.

#include "support/assertions.h"

namespace verbena::test {
namespace {

class Srq : public testing::Test {
 protected:
  // A connection whose responder uses the SRQ.
  [[nodiscard]] Pair attach(const Options& options = {}) const {
    Options sharing = options;
    sharing.device = device;
    sharing.srq = srq.get();
    return connected_pair(options, sharing);
  }

  [[nodiscard]] ibv_srq_attr attributes() const {
    ibv_srq_attr found{};
    require_success(ibv_query_srq(srq.get(), &found), "ibv_query_srq");
    return found;
  }

  [[nodiscard]] int modify(ibv_srq_attr wanted, int mask) const {
    return ibv_modify_srq(srq.get(), &wanted, mask);
  }

  // Receives with no buffer, numbered from `first`.
  void post_receives(std::uint64_t count, std::uint64_t first = 0) const {
    for (std::uint64_t i = 0; i < count; ++i) pair.responder.post_receive({}, first + i);
  }

  void consume(std::uint64_t id) const {
    EXPECT_EQ(pair.requester.execute({}), IBV_WC_SUCCESS);
    EXPECT_TRUE(received(pair.responder.next_receive(), 0, id));
  }

  std::shared_ptr<Device> device = std::make_shared<Device>();
  Owned<ibv_srq> srq = device->create_srq(7, 2);
  Pair pair = attach();
};

TEST_F(Srq, ServesRcAndUdQpsInTheOrderOfArrival) {
  const Pair pairs[] = {attach(), attach(), attach({.type = IBV_QPT_UD})};
  const Buffer pool(device->pd(), 6000);
  for (std::uint32_t i = 0; i < 6; ++i) {
    ASSERT_EQ(try_post_receive(srq.get(), {pool.sge(1000, 1000 * i)}, i), 0);
  }
  for (std::uint32_t i = 0; i < 6; ++i) {
    const auto& [sender, receiver] = pairs[i % 3];
    EXPECT_EQ(sender.execute({.local = {sender.stage(pattern(500, i))}}), IBV_WC_SUCCESS);
    const ibv_wc arrived = receiver.next_receive();
    EXPECT_TRUE(received(arrived, receiver.header_size() + 500, i));
    EXPECT_EQ(arrived.qp_num, receiver.qp()->qp_num);
    EXPECT_EQ(pool.read(500, 1000 * i + receiver.header_size()), pattern(500, i));
  }
}

TEST_F(Srq, AnnouncesTheLastReceiveOfAFailedQpAndFlushesNoOthers) {
  post_receives(1);
  for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UD}) {
    const auto [peer, failing] = attach({.type = type});
    failing.move_to(IBV_QPS_ERR);
    EXPECT_EQ(device->next_event(), (Event{IBV_EVENT_QP_LAST_WQE_REACHED, failing.qp()}));
    EXPECT_TRUE(is_empty(failing.receive_cq()));
  }
  consume(0);
}

TEST_F(Srq, KeepsLongMessagesFromSeveralQpsApart) {
  constexpr std::uint32_t kSize = 1 << 20;
  const Pair pairs[] = {attach({.buffer_size = kSize}), attach({.buffer_size = kSize})};
  const Buffer pool(device->pd(), 2 * kSize);
  for (std::uint32_t i = 0; i < 2; ++i) {
    ASSERT_EQ(try_post_receive(srq.get(), {pool.sge(kSize, kSize * i)}, i), 0);
    pairs[i].requester.buffer().write(pattern(kSize, i));
  }
  for (const Pair& each : pairs) each.requester.post({.local = {each.requester.sge(kSize)}});
  for (std::uint32_t i = 0; i < 2; ++i) {
    const ibv_wc arrived = pairs[i].responder.next_receive();
    ASSERT_EQ(arrived.status, IBV_WC_SUCCESS);
    EXPECT_EQ(pool.read(kSize, kSize * arrived.wr_id), pattern(kSize, i));
  }
}

TEST_F(Srq, IsNotForUcQps) {
  ibv_cq* const cq = pair.responder.send_cq();
  ibv_qp_init_attr init{nullptr, cq, cq, srq.get(), {1, 1, 1, 1, 0}, IBV_QPT_UC};
  EXPECT_EQ(refusal(ibv_create_qp(device->pd(), &init)), EINVAL);
}

TEST_F(Srq, IsTheOnlyWayToGiveItsQpsAReceive) {
  EXPECT_EQ(try_post_receive(pair.responder.qp(), {}), EINVAL);
}

TEST_F(Srq, ChecksBuffersAgainstItsOwnDomain) {
  const Owned<ibv_pd> other = device->create_pd();
  const auto [sender, receiver] =
      connected_pair({}, {.device = device, .pd = other.get(), .srq = srq.get()});
  const Buffer pool(device->pd(), 8);
  receiver.post_receive({pool.sge(8)});
  receiver.post_receive({receiver.sge(8)});
  EXPECT_EQ(sender.execute({.local = {sender.sge(8)}}), IBV_WC_SUCCESS);
  EXPECT_EQ(sender.execute({.local = {sender.sge(8)}}), IBV_WC_REM_OP_ERR);
}

TEST_F(Srq, MakesASenderWaitWhileItIsEmpty) {
  pair.requester.post({});
  EXPECT_EQ(attach({.connection = {.rnr_retry = 0}}).requester.execute({}),
            IBV_WC_RNR_RETRY_EXC_ERR);
  post_receives(1);
  EXPECT_TRUE(succeeded(pair.requester.next_send(), IBV_WC_SEND));
  EXPECT_TRUE(received(pair.responder.next_receive(), 0));
}

TEST_F(Srq, FreesASlotWhenAMessageConsumesIt) {
  post_receives(attributes().max_wr);
  EXPECT_EQ(try_post_receive(srq.get(), {}), ENOMEM);
  EXPECT_EQ(pair.requester.execute({}), IBV_WC_SUCCESS);
  EXPECT_EQ(try_post_receive(srq.get(), {}), 0);
}

TEST_F(Srq, RefusesMoreEntriesThanItWasCreatedFor) {
  SgeList entries;
  for (std::uint32_t i = 0; i <= attributes().max_sge; ++i)
    entries.push_back(pair.responder.sge(1));
  EXPECT_EQ(try_post_receive(srq.get(), entries), EINVAL);
}

TEST_F(Srq, RaisesItsLimitEventOnceWhenItFallsBelowTheLimit) {
  post_receives(4);
  ASSERT_EQ(modify({.srq_limit = 3}, IBV_SRQ_LIMIT), 0);
  EXPECT_EQ(attributes().srq_limit, 3U);
  consume(0);
  EXPECT_FALSE(device->has_event());
  consume(1);
  EXPECT_EQ(device->next_event(), (Event{IBV_EVENT_SRQ_LIMIT_REACHED, srq.get()}));
  EXPECT_EQ(attributes().srq_limit, 0U);
  consume(2);
  EXPECT_FALSE(device->has_event());

  ASSERT_EQ(modify({.srq_limit = 1}, IBV_SRQ_LIMIT), 0);
  consume(3);
  EXPECT_EQ(device->next_event(), (Event{IBV_EVENT_SRQ_LIMIT_REACHED, srq.get()}));
}

TEST_F(Srq, KeepsItsReceivesInOrderWhenItGrows) {
  post_receives(5);
  for (std::uint64_t id = 0; id < 4; ++id) consume(id);
  post_receives(6, 5);  // The queue now wraps around its end.
  ASSERT_EQ(modify({.max_wr = 20}, IBV_SRQ_MAX_WR), 0);
  EXPECT_GE(attributes().max_wr, 20U);
  post_receives(13, 11);
  for (std::uint64_t id = 4; id < 24; ++id) consume(id);
}

TEST_F(Srq, ShrinksOnlyAsFarAsWhatItHolds) {
  post_receives(4);
  EXPECT_EQ(modify({.max_wr = 3}, IBV_SRQ_MAX_WR), EINVAL);
  EXPECT_EQ(modify({.max_wr = 4}, IBV_SRQ_MAX_WR), 0);
  for (std::uint64_t id = 0; id < 4; ++id) consume(id);
}

TEST_F(Srq, ChangesNothingWhenOneAttributeIsBad) {
  constexpr int kBoth = IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT;
  const std::uint32_t size = attributes().max_wr;
  const std::uint32_t largest = device->limits().max_srq_wr;
  EXPECT_EQ(modify({.max_wr = 20, .srq_limit = 1000}, kBoth), EINVAL);
  EXPECT_EQ(modify({.max_wr = largest + 1, .srq_limit = 1}, kBoth), EINVAL);
  EXPECT_EQ(attributes().max_wr, size);
  EXPECT_EQ(attributes().srq_limit, 0U);
}

}  // namespace
}  // namespace verbena::test
