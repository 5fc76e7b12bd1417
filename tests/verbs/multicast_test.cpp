// Multicast groups within one process.

#include "support/assertions.h"
#include "support/group.h"

namespace verbena::test {
namespace {

class Multicast : public testing::Test {
 protected:
  static void send_from(const Endpoint& source, std::size_t length = 30) {
    EXPECT_EQ(source.execute({.local = {source.stage(pattern(length), 1000)}}), IBV_WC_SUCCESS);
  }

  static Endpoint listener() {
    Endpoint endpoint = group_sender();
    for (int i = 0; i < 4; ++i) endpoint.post_receive({endpoint.sge(100, 100 * i)});
    return endpoint;
  }

  // A datagram sent to the member alone is the next that it sees.
  void expect_nothing_more_at(const Endpoint& member) {
    ibv_ah_attr path = member.device().path();
    const Owned<ibv_ah> ah = own(ibv_create_ah(sender.pd(), &path));
    const Destination group = std::exchange(sender.destination(), {ah.get(), member.qp()->qp_num});
    send_from(sender, 59);
    sender.destination() = group;
    EXPECT_TRUE(received(member.next_receive(), kGrhSize + 59));
  }

  Endpoint sender = group_sender();
  Endpoint first = listener();
  Endpoint second = listener();
  Membership first_joined{first};
  const Group joined = multicast_group(first.device());
};

TEST_F(Multicast, ReachesEveryMemberOnce) {
  const Membership second_joined(second);
  send_from(sender);
  for (const Endpoint* member : {&first, &second}) {
    const ibv_wc arrived = member->next_receive();
    EXPECT_TRUE(received(arrived, kGrhSize + 30));
    EXPECT_EQ(arrived.src_qp, sender.qp()->qp_num);
    EXPECT_NE(arrived.wc_flags & IBV_WC_GRH, 0U);
    EXPECT_EQ(member->read(30, kGrhSize), pattern(30));
    expect_nothing_more_at(*member);
  }
}

TEST_F(Multicast, DoesNotReachAMemberOfAnotherGroup) {
  const Membership elsewhere(second, 2);
  send_from(sender);
  expect_nothing_more_at(second);
}

TEST_F(Multicast, StopsReachingAMemberThatLeft) {
  { const Membership for_a_while(second); }
  send_from(sender);
  EXPECT_TRUE(received(first.next_receive(), kGrhSize + 30));
  expect_nothing_more_at(second);
}

TEST_F(Multicast, GivesOneCopyToAQpThatJoinedTwice) {
  ASSERT_EQ(ibv_attach_mcast(first.qp(), &joined.gid, joined.lid), 0);
  send_from(sender);
  EXPECT_TRUE(received(first.next_receive(), kGrhSize + 30));
  expect_nothing_more_at(first);
}

TEST_F(Multicast, ChecksTheQkey) {
  sender.destination().qkey = kQkey + 1;
  send_from(sender);
  expect_nothing_more_at(first);
}

TEST_F(Multicast, CompletesWithNoMembers) {
  send_from(group_sender(3));
  expect_nothing_more_at(first);
}

TEST_F(Multicast, LoopsBackToASenderThatIsAMember) {
  send_from(first);
  EXPECT_TRUE(received(first.next_receive(), kGrhSize + 30));
}

TEST_F(Multicast, KeepsAMemberFromBeingDestroyed) { EXPECT_EQ(ibv_destroy_qp(first.qp()), EBUSY); }

TEST_F(Multicast, IsOnlyForUdQpsAndGroupAddresses) {
  const ibv_gid unicast = second.device().gid(0);
  EXPECT_EQ(ibv_attach_mcast(Endpoint().qp(), &joined.gid, joined.lid), EINVAL);
  EXPECT_EQ(ibv_attach_mcast(second.qp(), &unicast, joined.lid), EINVAL);
}

TEST_F(Multicast, CannotBeLeftWithoutJoining) {
  EXPECT_EQ(ibv_detach_mcast(second.qp(), &joined.gid, joined.lid), EINVAL);
}

}  // namespace
}  // namespace verbena::test
