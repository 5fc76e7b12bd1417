// The error state, which flushes, and RESET, which discards.

#include "support/assertions.h"
#include "support/transports.h"

namespace verbena::test {
namespace {

class ErrorState : public TransportTest {};
VERBENA_TEST_ON(ErrorState, through_both_apis({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD}));

TEST_P(ErrorState, FlushesPostedReceivesInOrderAndRaisesNoEvent) {
  const auto [sender, receiver] = make_pair();
  for (std::uint64_t id = 0; id < 10; ++id) receiver.post_receive({receiver.sge(100)}, id);
  receiver.move_to(IBV_QPS_ERR);
  for (std::uint64_t id = 0; id < 10; ++id) {
    const ibv_wc completion = receiver.next_receive();
    EXPECT_TRUE(flushed(completion, id));
    EXPECT_EQ(completion.qp_num, receiver.qp()->qp_num);
  }
  EXPECT_TRUE(is_empty(receiver.receive_cq()));
  EXPECT_FALSE(receiver.device().has_event());
}

TEST_P(ErrorState, AcceptsAndFlushesNewRequestsSignaledOrNot) {
  const auto [endpoint, peer] = make_pair();
  peer.post_receive({peer.sge(100)});
  endpoint.move_to(IBV_QPS_ERR);
  endpoint.post({.local = {endpoint.sge(8)}, .id = 1, .flags = 0});
  endpoint.post_receive({endpoint.sge(100)}, 2);
  EXPECT_TRUE(flushed(endpoint.next_send(), 1));
  EXPECT_TRUE(flushed(endpoint.next_receive(), 2));
  EXPECT_TRUE(is_empty(peer.receive_cq()));
}

TEST_P(ErrorState, IsLeftThroughResetForANewConnection) {
  auto [first, second] = make_pair();
  ASSERT_TRUE(delivers(first, second));
  for (const Endpoint* endpoint : {&first, &second}) {
    endpoint->move_to(IBV_QPS_ERR);
    endpoint->move_to(IBV_QPS_RESET);
  }
  first.connect(second.address());
  second.connect(first.address());
  EXPECT_TRUE(delivers(first, second));
  EXPECT_TRUE(delivers(second, first));
}

TEST(OutstandingSends, AreFlushedInOrderByTheErrorState) {
  const auto [sender, receiver] = connected_pair();
  for (std::uint64_t id = 0; id < 10; ++id) {
    sender.post({.id = id, .flags = id % 2 == 0 ? unsigned{IBV_SEND_SIGNALED} : 0U});
  }
  sender.move_to(IBV_QPS_ERR);
  for (std::uint64_t id = 0; id < 10; ++id) EXPECT_TRUE(flushed(sender.next_send(), id));
  EXPECT_TRUE(is_empty(sender.send_cq()));
}

TEST(Reset, DiscardsRequestsWithoutCompletionsAndFreesTheirSlots) {
  Endpoint endpoint({.capacity = {1, 1, 1, 1, 0}});
  const Endpoint deaf;
  endpoint.connect(deaf.address());
  endpoint.post({.id = 1});
  endpoint.post_receive({}, 2);
  endpoint.move_to(IBV_QPS_RESET);

  Endpoint peer;
  endpoint.connect(peer.address());
  peer.connect(endpoint.address());
  EXPECT_TRUE(delivers(endpoint, peer));
  EXPECT_TRUE(delivers(peer, endpoint));
}

// Two QPs in ERR on one CQ, with their flushed receives interleaved in it.
class UnpolledCompletions : public testing::Test {
 protected:
  UnpolledCompletions() {
    for (Endpoint* endpoint : {&leaving, &staying}) {
      endpoint->connect(endpoint->address());
      endpoint->move_to(IBV_QPS_ERR);
    }
    for (std::uint64_t id = 0; id < 4; ++id) (id % 2 == 0 ? leaving : staying).post_receive({}, id);
  }

  void expect_only_the_other_qps() const {
    EXPECT_TRUE(flushed(next_completion(cq.get()), 1));
    EXPECT_TRUE(flushed(next_completion(cq.get()), 3));
    EXPECT_TRUE(is_empty(cq.get()));
  }

  std::shared_ptr<Device> device = std::make_shared<Device>();
  Owned<ibv_cq> cq = device->create_cq(8);
  Endpoint leaving{{.device = device, .cq = cq.get()}};
  Endpoint staying{{.device = device, .cq = cq.get()}};
};

TEST_F(UnpolledCompletions, AreRemovedWhenTheirQpIsReset) {
  leaving.move_to(IBV_QPS_RESET);
  expect_only_the_other_qps();
}

TEST_F(UnpolledCompletions, AreRemovedWhenTheirQpIsDestroyed) {
  leaving.destroy_qp();
  expect_only_the_other_qps();
}

}  // namespace
}  // namespace verbena::test
