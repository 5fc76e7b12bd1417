// Asynchronous events: their delivery, and how they hold up a destruction.
#include <unistd.h>

#include <atomic>
#include <functional>
#include <thread>

#include "support/assertions.h"
#include "support/procfs.h"

namespace verbena::test {
namespace {

// Raises IBV_EVENT_QP_ACCESS_ERR on the responder.
void provoke_access_error(const Endpoint& writer) {
  EXPECT_EQ(writer.execute({IBV_WR_RDMA_WRITE, {writer.sge(8)}, stale(writer.peer_memory())}),
            IBV_WC_REM_ACCESS_ERR);
}

ibv_async_event take_unacknowledged(const Device& device) {
  ibv_async_event event{};
  require_system(ibv_get_async_event(device.context(), &event), "ibv_get_async_event");
  return event;
}

void expect_to_wait(const std::function<void()>& destroy,
                    const std::function<void()>& acknowledge) {
  std::atomic<pid_t> thread = 0;
  std::atomic<bool> returned = false;
  const std::jthread destroyer([&] {
    thread = gettid();
    destroy();
    returned = true;
  });
  EXPECT_TRUE(eventually([&] { return returned || (thread != 0 && is_asleep(thread)); }));
  EXPECT_FALSE(returned);
  acknowledge();
}

TEST(AsyncEvent, AnnouncesTheFirstPacketInRtrOnce) {
  Endpoint sender;
  Endpoint receiver;
  sender.connect(receiver.address());
  receiver.connect(sender.address(), IBV_QPS_RTR);
  EXPECT_FALSE(receiver.device().has_event());
  EXPECT_TRUE(delivers(sender, receiver));
  EXPECT_EQ(receiver.device().next_event(), (Event{IBV_EVENT_COMM_EST, receiver.qp()}));
  EXPECT_TRUE(delivers(sender, receiver));
  EXPECT_FALSE(receiver.device().has_event());
  EXPECT_EQ(receiver.state(), IBV_QPS_RTR);
}

TEST(AsyncEvent, ComesInTheOrderOfItsCauses) {
  const auto device = std::make_shared<Device>();
  const Pair pairs[] = {connected_pair({}, {.device = device}),
                        connected_pair({}, {.device = device})};
  for (const Pair& pair : pairs) provoke_access_error(pair.requester);
  for (const Pair& pair : pairs) {
    EXPECT_EQ(device->next_event(), (Event{IBV_EVENT_QP_ACCESS_ERR, pair.responder.qp()}));
  }
  EXPECT_FALSE(device->has_event());
}

TEST(AsyncEvent, IsNotWaitedForOnANonblockingDescriptor) {
  const Device device;
  make_nonblocking(device.context()->async_fd);
  ibv_async_event event{};
  EXPECT_EQ(ibv_get_async_event(device.context(), &event), -1);
  EXPECT_EQ(errno, EAGAIN);
}

TEST(AsyncEvent, IsWithdrawnWhenItsObjectIsDestroyed) {
  auto [writer, target] = connected_pair();
  provoke_access_error(writer);
  await_readable(target.device().context()->async_fd);
  target.destroy_qp();
  EXPECT_FALSE(target.device().has_event());
}

TEST(Destruction, OfAQpWaitsUntilItsEventIsAcknowledged) {
  Pair pair = connected_pair();
  provoke_access_error(pair.requester);
  ibv_async_event event = take_unacknowledged(pair.responder.device());
  expect_to_wait([&] { pair.responder.destroy_qp(); }, [&] { ibv_ack_async_event(&event); });
}

TEST(Destruction, OfAnSrqWaitsUntilItsEventIsAcknowledged) {
  const auto device = std::make_shared<Device>();
  Owned<ibv_srq> srq = device->create_srq(4);
  auto [sender, receiver] = connected_pair({}, {.device = device, .srq = srq.get()});
  receiver.post_receive({});
  ibv_srq_attr limit{.srq_limit = 1};
  ASSERT_EQ(ibv_modify_srq(srq.get(), &limit, IBV_SRQ_LIMIT), 0);
  ASSERT_EQ(sender.execute({}), IBV_WC_SUCCESS);
  receiver.destroy_qp();
  ibv_async_event event = take_unacknowledged(*device);
  expect_to_wait([&] { srq.reset(); }, [&] { ibv_ack_async_event(&event); });
}

TEST(Destruction, OfACqWaitsUntilItsNotificationIsAcknowledged) {
  const auto device = std::make_shared<Device>();
  const Owned<ibv_comp_channel> channel = own(ibv_create_comp_channel(device->context()));
  Owned<ibv_cq> cq = device->create_cq(4, channel.get());
  auto [writer, target] = connected_pair({.device = device, .cq = cq.get()}, {});
  ASSERT_EQ(ibv_req_notify_cq(cq.get(), 0), 0);
  writer.post({.opcode = IBV_WR_RDMA_WRITE});
  ibv_cq* notified = nullptr;
  void* context = nullptr;
  ASSERT_EQ(ibv_get_cq_event(channel.get(), &notified, &context), 0);
  writer.destroy_qp();
  expect_to_wait([&] { cq.reset(); }, [&] { ibv_ack_cq_events(notified, 1); });
}

}  // namespace
}  // namespace verbena::test
