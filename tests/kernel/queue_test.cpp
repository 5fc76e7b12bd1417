// The rings that rxe shares with the library, and the events about them.
#include "support/assertions.h"

namespace verbena::test {
namespace {

TEST(RxeQueue, WrapsManyTimes) {
  const auto [requester, responder] = connected_pair({.capacity = {3, 3, 1, 1, 0}, .cq_size = 3});
  for (int lap = 0; lap < 20; ++lap) ASSERT_TRUE(delivers(requester, responder));
}

TEST(RxeQueue, TakesExactlyTheReceivesThatItReports) {
  const auto [requester, responder] = connected_pair({.capacity = {1, 5, 1, 1, 0}});
  const std::uint32_t capacity = query(responder.qp()).cap.max_recv_wr;
  ASSERT_GE(capacity, 5U);
  for (std::uint32_t id = 0; id < capacity; ++id) responder.post_receive({responder.sge(8)}, id);
  EXPECT_EQ(try_post_receive(responder.qp(), {responder.sge(8)}), ENOMEM);
}

TEST(RxeQueue, NeverRunsASendThatItRefusedBeforeRts) {
  Endpoint endpoint;
  EXPECT_EQ(endpoint.try_post({.local = {endpoint.sge(3)}, .id = 9}), EINVAL);
  endpoint.connect(endpoint.address());
  EXPECT_TRUE(delivers(endpoint, endpoint));
}

TEST(RxeQueue, KeepsItsCompletionsWhenResized) {
  const auto [requester, responder] = connected_pair({.cq_size = 3});
  for (const std::uint64_t id : {1, 2}) {
    responder.post_receive({responder.sge(8)}, id);
    ASSERT_EQ(requester.execute({.local = {requester.sge(8)}}), IBV_WC_SUCCESS);
  }
  EXPECT_TRUE(received(responder.next_receive(), 8, 1));
  ASSERT_EQ(ibv_resize_cq(responder.receive_cq(), 500), 0);
  EXPECT_GE(responder.receive_cq()->cqe, 500);
  EXPECT_TRUE(received(responder.next_receive(), 8, 2));
  EXPECT_TRUE(delivers(requester, responder));
}

TEST(RxeQueue, KeepsSharedReceivesWhenResizedAndReportsTheLimit) {
  const auto device = std::make_shared<Device>();
  const Owned<ibv_srq> srq = device->create_srq(3);
  const auto [requester, responder] = connected_pair({}, {.device = device, .srq = srq.get()});
  ASSERT_EQ(try_post_receive(srq.get(), {responder.sge(8)}, 1), 0);
  ibv_srq_attr attr{.max_wr = 100, .srq_limit = 2};
  ASSERT_EQ(ibv_modify_srq(srq.get(), &attr, IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT), 0);
  EXPECT_GE(attr.max_wr, 100U);
  ASSERT_EQ(try_post_receive(srq.get(), {responder.sge(8)}, 2), 0);

  for (const std::uint64_t id : {1, 2}) {
    requester.post({.local = {requester.sge(8)}});
    EXPECT_TRUE(received(responder.next_receive(), 8, id));
  }
  EXPECT_EQ(device->next_event(), (Event{IBV_EVENT_SRQ_LIMIT_REACHED, srq.get()}));
}

TEST(RxeQueue, NotifiesItsChannel) {
  const auto [requester, responder] = connected_pair({.with_channel = true});
  ASSERT_EQ(ibv_req_notify_cq(responder.receive_cq(), 0), 0);
  EXPECT_TRUE(delivers(requester, responder));
  EXPECT_EQ(next_notified_cq(responder.channel()), responder.receive_cq());
}

TEST(RxeQueue, ExplainsAFailedRequestAndKeepsThatReasonThroughTheFlush) {
  const auto [requester, responder] = connected_pair();
  EXPECT_EQ(requester.execute(
                {IBV_WR_RDMA_WRITE, {requester.sge(8)}, stale(requester.peer_memory()), 0x77}),
            IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(requester.execute({.local = {requester.sge(8)}}), IBV_WC_WR_FLUSH_ERR);
  EXPECT_TRUE(reason_mentions({hex(requester.qp()->qp_num), "0x77", "REM_ACCESS_ERR", "rkey"}));
}

}  // namespace
}  // namespace verbena::test
