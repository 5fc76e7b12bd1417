// What the posting calls accept and refuse, and when a queue is full.

#include <array>

#include "support/assertions.h"
#include "support/transports.h"

namespace verbena::test {
namespace {

class Posting : public TransportTest {};
VERBENA_TEST_ON(Posting, through_both_apis({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND}));

TEST_P(Posting, RefusesMoreEntriesThanTheQpWasCreatedFor) {
  const auto [sender, receiver] = make_pair({.capacity = {8, 8, 2, 2, 0}});
  const ibv_sge entry = sender.sge(8);
  EXPECT_EQ(sender.try_post({.local = {entry, entry, entry}}), EINVAL);
  EXPECT_TRUE(delivers(sender, receiver));
}

TEST_P(Posting, RefusesMoreInlineDataThanTheQpWasCreatedFor) {
  const auto [sender, receiver] = make_pair();
  const std::uint32_t limit = query(sender.qp()).cap.max_inline_data;
  EXPECT_EQ(sender.try_post({.local = {sender.sge(limit + 1)}, .flags = IBV_SEND_INLINE}), EINVAL);
  EXPECT_EQ(
      sender.try_post({.local = {sender.sge(limit), sender.sge(1)}, .flags = IBV_SEND_INLINE}),
      EINVAL);
  EXPECT_TRUE(delivers(sender, receiver));
}

TEST_P(Posting, RefusesASendBeforeRts) {
  for (const ibv_qp_state state : {IBV_QPS_RESET, IBV_QPS_INIT, IBV_QPS_RTR}) {
    Endpoint sender(with_transport());
    sender.connect(sender.address(), state);
    EXPECT_EQ(sender.try_post({.local = {sender.sge(8)}}), EINVAL) << state;
    EXPECT_EQ(sender.state(), state);
    EXPECT_TRUE(is_empty(sender.send_cq()));
  }
}

// Sends as many as the queue holds, and sees each one arrive.
void fill_send_queue(const Endpoint& sender, const Endpoint& receiver, unsigned flags) {
  for (std::uint32_t id = 0; id < query(sender.qp()).cap.max_send_wr; ++id) {
    receiver.post_receive({receiver.sge(100)});
    sender.post({.id = id, .flags = flags});
    ASSERT_TRUE(received(receiver.next_receive(), receiver.header_size()));
  }
}

TEST_P(Posting, FreesASendSlotOnlyWhenItsCompletionIsPolled) {
  const auto [sender, receiver] = make_pair({.capacity = {4, 64, 1, 1, 0}});
  fill_send_queue(sender, receiver, IBV_SEND_SIGNALED);
  receiver.post_receive({receiver.sge(100)});
  EXPECT_EQ(sender.try_post({}), ENOMEM);
  EXPECT_TRUE(succeeded(sender.next_send(), IBV_WC_SEND, 0));
  EXPECT_EQ(sender.try_post({}), 0);
  EXPECT_EQ(sender.try_post({}), ENOMEM);
}

TEST_P(Posting, FillsTheQueueWithRequestsThatAreNeverSignaled) {
  const auto [sender, receiver] = make_pair({.capacity = {4, 64, 1, 1, 0}});
  fill_send_queue(sender, receiver, 0);
  EXPECT_TRUE(is_empty(sender.send_cq()));
  EXPECT_EQ(sender.try_post({}), ENOMEM);
}

TEST_P(Posting, FreesUnsignaledSlotsWithTheNextCompletion) {
  const auto [sender, receiver] = make_pair({.capacity = {4, 64, 1, 1, 0}});
  for (int i = 0; i < 12; ++i) receiver.post_receive({receiver.sge(100)});
  for (int round = 0; round < 3; ++round) {
    for (int i = 0; i < 3; ++i) EXPECT_EQ(sender.try_post({.flags = 0}), 0);
    EXPECT_EQ(sender.execute({.id = 1}), IBV_WC_SUCCESS);
  }
}

// Empty sends, numbered from 0.
std::vector<ibv_send_wr> chain_of_sends(std::size_t count) {
  std::vector<ibv_send_wr> chain(count);
  for (std::size_t i = 0; i < count; ++i) {
    chain[i] = {.wr_id = i,
                .next = i + 1 < count ? &chain[i + 1] : nullptr,
                .opcode = IBV_WR_SEND,
                .send_flags = IBV_SEND_SIGNALED};
  }
  return chain;
}

TEST(SendChain, RunsInOrderUpToABadRequestAndNoFurther) {
  const auto [sender, receiver] = connected_pair();
  std::vector<ibv_send_wr> chain = chain_of_sends(5);
  chain[3].num_sge = -1;
  for (std::uint64_t id = 0; id < 3; ++id) receiver.post_receive({}, id);
  ibv_send_wr* bad_wr = nullptr;
  EXPECT_EQ(ibv_post_send(sender.qp(), chain.data(), &bad_wr), EINVAL);
  EXPECT_EQ(bad_wr, &chain[3]);
  for (std::uint64_t id = 0; id < 3; ++id) {
    EXPECT_TRUE(succeeded(sender.next_send(), IBV_WC_SEND, id));
    EXPECT_TRUE(received(receiver.next_receive(), 0, id));
  }
  EXPECT_TRUE(delivers(sender, receiver));
}

TEST(SendChain, NamesTheFirstRequestThatDoesNotFit) {
  const auto [sender, receiver] = connected_pair({.capacity = {3, 64, 1, 1, 0}});
  const std::uint32_t depth = query(sender.qp()).cap.max_send_wr;
  std::vector<ibv_send_wr> chain = chain_of_sends(depth + 2);
  for (std::uint32_t i = 0; i < depth; ++i) receiver.post_receive({});
  ibv_send_wr* bad_wr = nullptr;
  EXPECT_EQ(ibv_post_send(sender.qp(), chain.data(), &bad_wr), ENOMEM);
  EXPECT_EQ(bad_wr, &chain[depth]);
  for (std::uint32_t id = 0; id < depth; ++id) {
    EXPECT_TRUE(succeeded(sender.next_send(), IBV_WC_SEND, id));
  }
}

TEST(ReceiveChain, IsPostedUpToABadRequestAndNoFurther) {
  const auto [sender, receiver] = connected_pair({.capacity = {8, 8, 1, 1, 0}});
  std::array entries{receiver.sge(8), receiver.sge(8)};
  ibv_recv_wr last{.wr_id = 3};
  ibv_recv_wr too_wide{.wr_id = 2, .next = &last, .sg_list = entries.data(), .num_sge = 2};
  ibv_recv_wr first{.wr_id = 1, .next = &too_wide};
  ibv_recv_wr* bad_wr = nullptr;
  EXPECT_EQ(ibv_post_recv(receiver.qp(), &first, &bad_wr), EINVAL);
  EXPECT_EQ(bad_wr, &too_wide);
  EXPECT_EQ(sender.execute({}), IBV_WC_SUCCESS);
  EXPECT_TRUE(received(receiver.next_receive(), 0, 1));
  EXPECT_TRUE(delivers(sender, receiver));
}

TEST(ReceiveQueue, RefusesARequestInReset) {
  const Endpoint receiver;
  EXPECT_EQ(try_post_receive(receiver.qp(), {receiver.sge(8)}), EINVAL);
}

TEST(ReceiveQueue, KeepsARequestPostedInInitForTheFirstMessage) {
  Endpoint sender;
  const Endpoint receiver;
  bring_up(receiver.qp(), sender.address(), {}, IBV_QPS_INIT);
  receiver.post_receive({receiver.sge(8)}, 7);
  ASSERT_EQ(try_modify(receiver.qp(), transition_to(IBV_QPS_RTR, IBV_QPT_RC, sender.address())), 0);
  sender.connect(receiver.address());
  EXPECT_EQ(sender.execute({.local = {sender.sge(8)}}), IBV_WC_SUCCESS);
  EXPECT_TRUE(received(receiver.next_receive(), 8, 7));
}

TEST(ReceiveQueue, FreesASlotOnlyWhenItsCompletionIsPolled) {
  const auto [sender, receiver] = connected_pair({.capacity = {4, 4, 1, 1, 0}});
  const std::uint32_t depth = query(receiver.qp()).cap.max_recv_wr;
  for (std::uint32_t i = 0; i < depth; ++i) receiver.post_receive({});
  EXPECT_EQ(try_post_receive(receiver.qp(), {}), ENOMEM);
  EXPECT_EQ(sender.execute({}), IBV_WC_SUCCESS);
  EXPECT_EQ(try_post_receive(receiver.qp(), {}), ENOMEM);
  EXPECT_TRUE(received(receiver.next_receive(), 0));
  EXPECT_EQ(try_post_receive(receiver.qp(), {}), 0);
}

}  // namespace
}  // namespace verbena::test
