// UD: address handles, the GRH and Q_Keys.
#include <arpa/inet.h>
#include <netinet/ip.h>

#include <array>
#include <cstring>
#include <numeric>

#include "support/assertions.h"
#include "support/clock.h"

namespace verbena::test {
namespace {

class Ud : public testing::Test {
 protected:
  // Sends 100 bytes to the start of the receiver's buffer, and returns the receive's completion.
  [[nodiscard]] ibv_wc exchange() const {
    receiver.post_receive({receiver.sge(kGrhSize + 100)});
    EXPECT_EQ(sender.execute({.local = {sender.stage(pattern(100))}}), IBV_WC_SUCCESS);
    return receiver.next_receive();
  }

  // Nothing but the next good datagram reaches a receive that was posted all along.
  void expect_dropped(const Destination& wrong) {
    receiver.post_receive({receiver.sge(1000)});
    const Destination right = std::exchange(sender.destination(), wrong);
    EXPECT_EQ(sender.execute({.local = {sender.sge(1)}}), IBV_WC_SUCCESS);
    sender.destination() = right;
    EXPECT_EQ(sender.execute({.local = {sender.sge(2)}}), IBV_WC_SUCCESS);
    EXPECT_TRUE(received(receiver.next_receive(), kGrhSize + 2));
  }

  [[nodiscard]] Owned<ibv_ah> route_by_gid(std::uint8_t index) {
    ibv_ah_attr path = receiver.device().path();
    path.is_global = 1;
    path.grh = {.dgid = receiver.device().gid(index),
                .sgid_index = index,
                .hop_limit = 9,
                .traffic_class = 0x28};
    Owned<ibv_ah> ah = own(ibv_create_ah(sender.pd(), &path));
    sender.destination().ah = ah.get();
    return ah;
  }

  [[nodiscard]] ibv_grh* grh() const {
    return reinterpret_cast<ibv_grh*>(receiver.buffer().data());
  }

  Pair pair = connected_pair({.type = IBV_QPT_UD});
  Endpoint& sender = pair.requester;
  Endpoint& receiver = pair.responder;
  const std::size_t mtu = 128U << sender.device().port().active_mtu;
};

TEST_F(Ud, TellsTheReceiverWhoSent) {
  const ibv_wc arrived = exchange();
  EXPECT_TRUE(received(arrived, kGrhSize + 100));
  EXPECT_EQ(arrived.src_qp, sender.qp()->qp_num);
  EXPECT_EQ((arrived.wc_flags & IBV_WC_GRH) != 0, sender.device().is_ethernet());
  EXPECT_EQ(arrived.slid, sender.device().port().lid);
}

TEST_F(Ud, PutsAnIpv4HeaderInTheSecondHalfOfTheGrh) {
  if (!sender.device().is_ethernet()) GTEST_SKIP() << "only RoCE has IPv4 headers";
  const Owned<ibv_ah> ah = route_by_gid(1);
  ASSERT_TRUE(received(exchange(), kGrhSize + 100));
  iphdr header{};
  std::memcpy(&header, receiver.buffer().data() + 20, sizeof(header));
  const ibv_gid gid = sender.device().gid(1);
  EXPECT_EQ(receiver.read(2, 20), Bytes("\x45\x28", 2)) << "version, length and traffic class";
  EXPECT_EQ(header.protocol, IPPROTO_UDP);
  EXPECT_EQ(Bytes(&header.saddr, 4), Bytes(&gid.raw[12], 4));
  EXPECT_EQ(Bytes(&header.daddr, 4), Bytes(&gid.raw[12], 4));

  std::array<std::uint16_t, 10> halves{};
  std::memcpy(halves.data(), &header, sizeof(header));
  EXPECT_EQ(std::accumulate(halves.begin(), halves.end(), 0) % 0xffff, 0) << "the checksum";
}

TEST_F(Ud, FillsTheWholeGrhForALinkLocalGid) {
  const Owned<ibv_ah> ah = route_by_gid(0);
  EXPECT_NE(exchange().wc_flags & IBV_WC_GRH, 0U);
  const ibv_gid gid = sender.device().gid(0);
  EXPECT_EQ(ntohl(grh()->version_tclass_flow) >> 20U, 0x628U);
  EXPECT_EQ(Bytes(&grh()->sgid, 16), Bytes(&gid, 16));
  EXPECT_EQ(Bytes(&grh()->dgid, 16), Bytes(&gid, 16));
}

TEST_F(Ud, CanBeAnsweredFromItsCompletionAlone) {
  ibv_wc arrived = exchange();
  const Owned<ibv_ah> back = own(ibv_create_ah_from_wc(receiver.pd(), &arrived, grh(), kPort));
  receiver.destination() = {.ah = back.get(), .qp_num = arrived.src_qp};
  EXPECT_TRUE(delivers(receiver, sender));
}

TEST_F(Ud, GivesTheReturnPathOfAGlobalRoute) {
  const Owned<ibv_ah> ah = route_by_gid(0);
  ibv_wc arrived = exchange();
  ibv_ah_attr back{};
  ASSERT_EQ(ibv_init_ah_from_wc(receiver.device().context(), kPort, &arrived, grh(), &back), 0);
  const ibv_gid gid = sender.device().gid(0);
  EXPECT_EQ(back.is_global, 1);
  EXPECT_EQ(Bytes(&back.grh.dgid, 16), Bytes(&gid, 16));
  EXPECT_EQ(back.grh.sgid_index, 0);
  EXPECT_EQ(back.grh.traffic_class, 0x28);
  EXPECT_EQ(back.port_num, kPort);
}

TEST_F(Ud, ReachesManyQpsFromOne) {
  Endpoint other({.type = IBV_QPT_UD});
  other.connect(sender.address());
  EXPECT_TRUE(delivers(sender, receiver));
  sender.destination().qp_num = other.qp()->qp_num;
  EXPECT_TRUE(delivers(sender, other));
  EXPECT_TRUE(delivers(other, sender));
  EXPECT_TRUE(delivers(receiver, sender));
}

TEST_F(Ud, DropsADatagramWithAnotherQkey) {
  expect_dropped({sender.destination().ah, receiver.qp()->qp_num, kQkey + 1});
}

TEST_F(Ud, DropsADatagramForAQpThatDoesNotExist) {
  expect_dropped({sender.destination().ah, receiver.qp()->qp_num ^ 0x555555U});
}

TEST_F(Ud, DropsADatagramForAConnectedQp) {
  const auto [peer, connected] = connected_pair();
  connected.post_receive({connected.sge(1000)});
  expect_dropped({sender.destination().ah, connected.qp()->qp_num});
  EXPECT_TRUE(is_empty(connected.receive_cq()));
}

TEST_F(Ud, DropsADatagramThatFindsNoReceive) {
  EXPECT_EQ(sender.execute({.local = {sender.sge(1)}}), IBV_WC_SUCCESS);
  outlast_short_timers();
  EXPECT_TRUE(delivers(sender, receiver));
}

TEST_F(Ud, SendsTheQpsOwnQkeyWhenTheTopBitIsSet) {
  sender.destination().qkey = 0x80000000;
  EXPECT_TRUE(delivers(sender, receiver));
}

TEST_F(Ud, FollowsAChangeOfQkey) {
  ASSERT_EQ(try_modify(receiver.qp(), {{.qkey = 5}, IBV_QP_QKEY}), 0);
  EXPECT_EQ(query(receiver.qp()).qkey, 5U);
  const Destination old = sender.destination();
  sender.destination().qkey = 5;
  expect_dropped(old);
}

TEST_F(Ud, CarriesAWholeMtuToAnEntryAfterTheGrhs) {
  receiver.post_receive({receiver.sge(kGrhSize, 2 * mtu), receiver.sge(mtu)});
  EXPECT_EQ(sender.execute({.local = {sender.stage(pattern(mtu))}}), IBV_WC_SUCCESS);
  EXPECT_TRUE(received(receiver.next_receive(), kGrhSize + mtu));
  EXPECT_EQ(receiver.read(mtu), pattern(mtu));
}

TEST_F(Ud, FailsASendLongerThanTheMtu) {
  EXPECT_EQ(sender.execute({.local = {sender.sge(mtu + 1)}}), IBV_WC_LOC_LEN_ERR);
  EXPECT_EQ(sender.state(), IBV_QPS_SQE);
}

TEST_F(Ud, FailsAReceiveWithNoRoomForTheGrh) {
  receiver.post_receive({receiver.sge(kGrhSize + 99)}, 1);
  receiver.post_receive({receiver.sge(1000)}, 2);
  EXPECT_EQ(sender.execute({.local = {sender.stage(pattern(100))}}), IBV_WC_SUCCESS);
  EXPECT_TRUE(failed(receiver.next_receive(), IBV_WC_LOC_LEN_ERR, 1));
  EXPECT_TRUE(flushed(receiver.next_receive(), 2));
  EXPECT_EQ(receiver.state(), IBV_QPS_ERR);
  EXPECT_EQ(receiver.read(1, kGrhSize + 99), zeros(1));
}

using SoftUd = Ud;

TEST_F(SoftUd, RefusesASendWithNoAddressHandle) {
  sender.destination().ah = nullptr;
  EXPECT_EQ(sender.try_post({.local = {sender.sge(8)}}), EINVAL);
}

// UCX reads both, and drops every datagram if either is otherwise.
TEST_F(SoftUd, MarksAnIpv4HeaderAsMellanoxAdaptersDo) {
  if (!sender.device().is_ethernet()) GTEST_SKIP() << "only RoCE has IPv4 headers";
  receiver.buffer().write(pattern(kGrhSize));
  EXPECT_EQ(exchange().sl, 2);
  EXPECT_EQ(receiver.read(20), zeros(20));
}

}  // namespace
}  // namespace verbena::test
