// Multicast groups and XRC domains that span processes.

#include "support/assertions.h"
#include "support/group.h"
#include "support/process.h"
#include "support/xrc.h"

namespace verbena::test {
namespace {

void receive_from_group(const Channel& test) {
  const Endpoint member = group_sender();
  member.post_receive({member.sge(100)});
  const Membership joined(member);
  test.notify();
  EXPECT_TRUE(received(member.next_receive(), kGrhSize + 30));
  EXPECT_EQ(member.read(30, kGrhSize), pattern(30));
}

void send_to_group(const Endpoint& sender) {
  EXPECT_EQ(sender.execute({.local = {sender.stage(pattern(30), 1000)}}), IBV_WC_SUCCESS);
}

TEST(SharedGroup, IsReachedByASenderThatStartsAfterItsMembers) {
  Process first(receive_from_group);
  Process second(receive_from_group);
  first.await();
  second.await();
  const Endpoint sender = group_sender();
  sender.post_receive({sender.sge(100)});
  const Membership joined(sender);
  send_to_group(sender);
  EXPECT_TRUE(received(sender.next_receive(), kGrhSize + 30));
  EXPECT_TRUE(first.exits_cleanly());
  EXPECT_TRUE(second.exits_cleanly());
}

TEST(SharedGroup, ReachesEachNewMemberAsSoonAsItHasJoined) {
  const Endpoint sender = group_sender();
  send_to_group(sender);
  for (int round = 0; round < 5; ++round) {
    Process member(receive_from_group);
    member.await();
    send_to_group(sender);
    EXPECT_TRUE(member.exits_cleanly());
  }
}

TEST(SharedGroup, OutlivesAMemberThatIsKilled) {
  Process doomed(receive_from_group);
  Process survivor(receive_from_group);
  doomed.await();
  survivor.await();
  const Endpoint sender = group_sender();
  doomed.kill();
  send_to_group(sender);
  EXPECT_TRUE(survivor.exits_cleanly());
}

class SharedDomain : public testing::Test {
 protected:
  [[nodiscard]] Options target_options() const {
    return {.type = IBV_QPT_XRC_RECV, .device = device, .xrcd = xrcd.get()};
  }

  std::shared_ptr<Device> device = std::make_shared<Device>();
  Descriptor file = anonymous_file();
  Owned<ibv_xrcd> xrcd = own(device->try_open_xrcd(file.get(), O_CREAT | O_EXCL));
};

TEST_F(SharedDomain, ExistsForOtherProcesses) {
  Process peer([](const Channel& test) {
    const Device opener;
    const Descriptor same_file = test.receive_file();
    EXPECT_NE(refusal(opener.try_open_xrcd(same_file.get(), O_CREAT | O_EXCL)), 0);
    EXPECT_EQ(refusal(opener.try_open_xrcd(same_file.get(), 0)), 0);
  });
  peer.send_file(file);
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST_F(SharedDomain, LetsOneQpServeAnSrqInAnotherProcess) {
  constexpr std::size_t kSize = 1 << 20;
  Process peer([](const Channel& test) {
    const auto owner = std::make_shared<Device>();
    const Owned<ibv_xrcd> domain = own(owner->try_open_xrcd(test.receive_file().get(), 0));
    const Endpoint sharer(
        {.type = IBV_QPT_XRC_RECV, .buffer_size = kSize, .device = owner, .xrcd = domain.get()});
    const auto number = test.receive<std::uint32_t>();
    const Owned<ibv_qp> handle = own(try_open_qp(domain.get(), number));
    sharer.post_receive({sharer.sge(kSize)});
    test.send(sharer.address());
    const ibv_wc arrived = sharer.next_receive();
    EXPECT_TRUE(received(arrived, kSize));
    EXPECT_EQ(arrived.qp_num, number);
    EXPECT_EQ(sharer.read(kSize - 8, 8), pattern(kSize).slice(kSize - 8, 8));
    test.meet();
    test.await();
  });
  auto [initiator, target] =
      connected_pair({.type = IBV_QPT_XRC_SEND, .buffer_size = kSize}, target_options());
  peer.send_file(file);
  peer.send(target.qp()->qp_num);
  const auto sharer = peer.receive<Address>();
  EXPECT_TRUE(delivers(initiator, target));

  initiator.destination().srq_num = sharer.srq_num;
  EXPECT_EQ(initiator.execute({.local = {initiator.stage(pattern(kSize))}}), IBV_WC_SUCCESS);
  peer.meet();
  EXPECT_EQ(initiator.execute({IBV_WR_RDMA_WRITE, {initiator.stage(word(40))}, sharer.memory}),
            IBV_WC_SUCCESS);
  EXPECT_EQ(initiator.execute(fetch_add(initiator, sharer.memory, 2)), IBV_WC_SUCCESS);
  EXPECT_EQ(initiator.execute({IBV_WR_RDMA_READ, {initiator.sge(8)}, sharer.memory}),
            IBV_WC_SUCCESS);
  EXPECT_EQ(initiator.read(8), word(42));

  initiator.destination().srq_num = target.address().srq_num;
  EXPECT_TRUE(delivers(initiator, target));
  peer.notify();
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST_F(SharedDomain, KeepsOutAProcessWithAnotherDomain) {
  Process peer([](const Channel& test) {
    const Endpoint outsider({.type = IBV_QPT_XRC_RECV});
    EXPECT_NE(refusal(try_open_qp(outsider.xrcd(), test.receive<std::uint32_t>())), 0);
    outsider.post_receive({});
    test.send(outsider.address());
    test.await();
    EXPECT_TRUE(is_empty(outsider.receive_cq()));
  });
  auto [initiator, target] = connected_pair({.type = IBV_QPT_XRC_SEND}, target_options());
  peer.send(target.qp()->qp_num);
  initiator.destination().srq_num = peer.receive<Address>().srq_num;
  EXPECT_EQ(initiator.execute({}), IBV_WC_REM_ACCESS_ERR);
  peer.notify();
  EXPECT_TRUE(peer.exits_cleanly());
}

}  // namespace
}  // namespace verbena::test
