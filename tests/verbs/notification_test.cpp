// Completion channels, and both kinds of notification.
#include <sys/epoll.h>

#include <thread>

#include "support/assertions.h"
#include "support/exchanges.h"

namespace verbena::test {
namespace {

class Notification : public testing::Test {
 protected:
  void arm(bool solicited_only = false) const {
    require_success(ibv_req_notify_cq(cq, solicited_only ? 1 : 0), "ibv_req_notify_cq");
  }

  // Returns once both sides have completed, so any event has been raised.
  void exchange(unsigned flags = 0) const {
    receiver.post_receive({});
    EXPECT_EQ(sender.execute({.flags = IBV_SEND_SIGNALED | flags}), IBV_WC_SUCCESS);
    EXPECT_TRUE(received(receiver.next_receive(), 0));
  }

  // Leaves an event for another CQ of the same channel.
  void notify(ibv_cq* other) const {
    const auto [writer, target] =
        connected_pair({.device = receiver.shared_device(), .cq = other}, {});
    require_success(ibv_req_notify_cq(other, 0), "ibv_req_notify_cq");
    writer.post({.opcode = IBV_WR_RDMA_WRITE});
    await_readable(channel->fd);
  }

  [[nodiscard]] bool has_event() const { return is_readable(channel->fd); }

  Pair pair = connected_pair({.with_channel = true});
  const Endpoint& sender = pair.requester;
  const Endpoint& receiver = pair.responder;
  ibv_cq* cq = receiver.receive_cq();
  ibv_comp_channel* channel = receiver.channel();
};

TEST_F(Notification, DoesNotComeUnlessRequested) {
  exchange(IBV_SEND_SOLICITED);
  EXPECT_FALSE(has_event());
}

TEST_F(Notification, ComesWhileNobodyPolls) {
  receiver.post_receive({receiver.sge(5000)});
  arm();
  ASSERT_EQ(ibv_req_notify_cq(sender.send_cq(), 0), 0);
  sender.post({.local = {sender.sge(5000)}});
  EXPECT_EQ(next_notified_cq(channel), cq);
  EXPECT_EQ(next_notified_cq(sender.channel()), sender.send_cq());
  EXPECT_FALSE(is_empty(cq));
  EXPECT_FALSE(is_empty(sender.send_cq()));
}

TEST_F(Notification, ComesOnceForEachArming) {
  for (int round = 0; round < 3; ++round) {
    arm();
    arm();
    exchange();
    exchange();
    EXPECT_EQ(next_notified_cq(channel), cq);
    EXPECT_FALSE(has_event());
  }
}

TEST_F(Notification, QueuesUpWhileNobodyTakesIt) {
  for (int round = 0; round < 3; ++round) {
    arm();
    exchange();
  }
  for (int round = 0; round < 3; ++round) EXPECT_EQ(next_notified_cq(channel), cq);
  EXPECT_FALSE(has_event());
}

TEST_F(Notification, OfSolicitedMessagesWaitsForOne) {
  arm(true);
  exchange();
  EXPECT_FALSE(has_event());
  exchange(IBV_SEND_SOLICITED);
  EXPECT_EQ(next_notified_cq(channel), cq);
}

TEST_F(Notification, OfSolicitedMessagesAlsoComesForAnError) {
  arm(true);
  receiver.post_receive({});
  receiver.move_to(IBV_QPS_ERR);
  EXPECT_EQ(next_notified_cq(channel), cq);
}

TEST_F(Notification, OfSolicitedMessagesIgnoresTheSendersOwnCompletion) {
  ASSERT_EQ(ibv_req_notify_cq(sender.send_cq(), 1), 0);
  exchange(IBV_SEND_SOLICITED);
  EXPECT_FALSE(is_readable(sender.channel()->fd));
}

TEST_F(Notification, OfSolicitedMessagesComesForAWriteWithImmediate) {
  arm(true);
  receiver.post_receive({});
  sender.post({.opcode = IBV_WR_RDMA_WRITE_WITH_IMM, .flags = IBV_SEND_SOLICITED});
  EXPECT_EQ(next_notified_cq(channel), cq);
}

TEST_F(Notification, OfEverythingOutranksOneOfSolicitedMessages) {
  for (const bool solicited_first : {true, false}) {
    arm(solicited_first);
    arm(!solicited_first);
    exchange();
    EXPECT_EQ(next_notified_cq(channel), cq);
  }
}

TEST_F(Notification, NamesTheCqAndItsContext) {
  int tag = 0;
  const Owned<ibv_cq> tagged = own(ibv_create_cq(cq->context, 4, &tag, channel, 0));
  notify(tagged.get());
  ibv_cq* notified = nullptr;
  void* context = nullptr;
  ASSERT_EQ(ibv_get_cq_event(channel, &notified, &context), 0);
  ibv_ack_cq_events(notified, 1);
  EXPECT_EQ(notified, tagged.get());
  EXPECT_EQ(context, &tag);
}

TEST_F(Notification, IsNotWaitedForOnANonblockingChannel) {
  make_nonblocking(channel->fd);
  arm();
  ibv_cq* notified = nullptr;
  void* context = nullptr;
  EXPECT_EQ(ibv_get_cq_event(channel, &notified, &context), -1);
  EXPECT_EQ(errno, EAGAIN);
  exchange();
  EXPECT_EQ(next_notified_cq(channel), cq);
}

TEST_F(Notification, MakesAnEdgeForEpollEvenWhileAnEarlierOneIsPending) {
  const Descriptor poller(require_system(epoll_create1(EPOLL_CLOEXEC), "epoll_create1"));
  epoll_event event{.events = EPOLLIN | EPOLLET};
  ASSERT_EQ(epoll_ctl(poller.get(), EPOLL_CTL_ADD, channel->fd, &event), 0);
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(epoll_wait(poller.get(), &event, 1, 0), 0);
    arm();
    exchange();
    await_readable(poller.get());
    EXPECT_EQ(epoll_wait(poller.get(), &event, 1, 0), 1);
  }
}

TEST_F(Notification, IsWithdrawnWhenItsCqIsDestroyed) {
  notify(receiver.device().create_cq(4, channel).get());
  EXPECT_FALSE(has_event());
  arm();
  exchange();
  EXPECT_EQ(next_notified_cq(channel), cq);
}

TEST_F(Notification, IsNeverLostBetweenTwoThreadsThatSleepForEachMessage) {
  const std::jthread partner([&] { play_by_events(receiver, false); });
  play_by_events(sender, true);
}

}  // namespace
}  // namespace verbena::test
