// XRC within one process: domains, the choice of an SRQ, and shared QPs.

#include "support/xrc.h"
#include "support/assertions.h"

namespace verbena::test {
namespace {

class Xrc : public testing::Test {
 protected:
  void expect_srq_refused(std::uint32_t number) {
    initiator.destination().srq_num = number;
    EXPECT_EQ(initiator.execute({.local = {initiator.sge(8)}}), IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(target.device().next_event(), (Event{IBV_EVENT_QP_ACCESS_ERR, target.qp()}));
    EXPECT_EQ(initiator.state(), IBV_QPS_ERR);
    EXPECT_EQ(target.state(), IBV_QPS_ERR);
  }

  Pair pair = connected_pair({.type = IBV_QPT_XRC_SEND});
  Endpoint& initiator = pair.requester;
  Endpoint& target = pair.responder;
};

TEST_F(Xrc, DeliversEachSendToTheSrqThatItNames) {
  const Owned<ibv_cq> cq = target.device().create_cq(4);
  const Owned<ibv_srq> other = create_xrc_srq(target.pd(), target.xrcd(), cq.get());
  ASSERT_EQ(try_post_receive(other.get(), {target.sge(3000)}, 7), 0);
  EXPECT_TRUE(delivers(initiator, target));

  initiator.destination().srq_num = srq_number(other.get());
  EXPECT_EQ(initiator.execute({.local = {initiator.stage(pattern(3000))}}), IBV_WC_SUCCESS);
  const ibv_wc arrived = next_completion(cq.get());
  EXPECT_TRUE(received(arrived, 3000, 7));
  EXPECT_EQ(arrived.qp_num, target.qp()->qp_num);
  EXPECT_EQ(target.read(3000), pattern(3000));
  EXPECT_TRUE(is_empty(target.receive_cq()));
}

TEST_F(Xrc, ChecksRemoteKeysAgainstTheDomainOfTheNamedSrq) {
  const Owned<ibv_pd> pd = target.device().create_pd();
  const Buffer region(pd.get(), 8);
  const Owned<ibv_srq> other = create_xrc_srq(pd.get(), target.xrcd(), target.receive_cq());
  const ibv_sge data = initiator.stage(pattern(8));
  initiator.destination().srq_num = srq_number(other.get());
  EXPECT_EQ(initiator.execute({IBV_WR_RDMA_WRITE, {data}, region.remote()}), IBV_WC_SUCCESS);
  EXPECT_EQ(initiator.execute({IBV_WR_RDMA_WRITE, {data}, initiator.peer_memory()}),
            IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(region.read(8) + target.read(8), pattern(8) + zeros(8));
}

TEST_F(Xrc, RefusesAnSrqThatWasDestroyed) {
  const std::uint32_t number =
      srq_number(create_xrc_srq(target.pd(), target.xrcd(), target.receive_cq()).get());
  expect_srq_refused(number);
}

TEST_F(Xrc, RefusesAnSrqOfAnotherXrcDomain) {
  const Endpoint foreign({.type = IBV_QPT_XRC_RECV, .device = target.shared_device()});
  foreign.post_receive({foreign.sge(8)});
  expect_srq_refused(foreign.address().srq_num);
  EXPECT_TRUE(is_empty(foreign.receive_cq()));
}

TEST_F(Xrc, WaitsForAReceiveOnTheSrq) {
  initiator.post({.local = {initiator.sge(8)}});
  EXPECT_TRUE(is_empty(initiator.send_cq()));
  target.post_receive({target.sge(8)});
  EXPECT_TRUE(succeeded(initiator.next_send(), IBV_WC_SEND));
  EXPECT_TRUE(received(target.next_receive(), 8));
}

TEST_F(Xrc, HasNoReceiveQueueOnEitherQp) {
  EXPECT_EQ(try_post_receive(initiator.qp(), {}), EINVAL);
  EXPECT_EQ(try_post_receive(target.qp(), {}), EINVAL);
}

TEST_F(Xrc, TargetLivesUntilItsLastHandleIsDestroyed) {
  const std::uint32_t number = target.qp()->qp_num;
  Owned<ibv_qp> handle = own(try_open_qp(target.xrcd(), number));
  EXPECT_EQ(handle->qp_num, number);
  target.destroy_qp();
  EXPECT_EQ(query(handle.get()).qp_state, IBV_QPS_RTS);
  EXPECT_TRUE(delivers(initiator, target));
  handle.reset();
  EXPECT_NE(refusal(try_open_qp(target.xrcd(), number)), 0);
}

TEST_F(Xrc, TargetOpensOnlyInItsOwnDomain) {
  const Owned<ibv_xrcd> other = own(target.device().try_open_xrcd());
  EXPECT_NE(refusal(try_open_qp(other.get(), target.qp()->qp_num)), 0);
  EXPECT_NE(refusal(try_open_qp(target.xrcd(), initiator.qp()->qp_num)), 0);
}

TEST_F(Xrc, DomainIsBusyWhileItHasAQpOrAnSrq) {
  ASSERT_EQ(ibv_close_xrcd(target.xrcd()), EBUSY);
  target.destroy_qp();
  EXPECT_EQ(ibv_close_xrcd(target.xrcd()), EBUSY);
}

TEST(XrcDomain, IsSharedByAllWhoOpenTheSameFile) {
  const auto device = std::make_shared<Device>();
  const Descriptor file = anonymous_file();
  const Owned<ibv_xrcd> created = own(device->try_open_xrcd(file.get()));
  const Owned<ibv_xrcd> opened = own(device->try_open_xrcd(file.get(), 0));
  auto [initiator, target] =
      connected_pair({.type = IBV_QPT_XRC_SEND},
                     {.type = IBV_QPT_XRC_RECV, .device = device, .xrcd = created.get()});
  const Endpoint sharer({.type = IBV_QPT_XRC_RECV, .device = device, .xrcd = opened.get()});
  initiator.destination().srq_num = sharer.address().srq_num;
  EXPECT_TRUE(delivers(initiator, sharer));
}

TEST(XrcDomain, FollowsTheCreationFlagsAsAFileDoes) {
  const Device device;
  const Descriptor file = anonymous_file();
  EXPECT_NE(refusal(device.try_open_xrcd(file.get(), 0)), 0);
  Owned<ibv_xrcd> domain = own(device.try_open_xrcd(file.get(), O_CREAT | O_EXCL));
  EXPECT_NE(refusal(device.try_open_xrcd(file.get(), O_CREAT | O_EXCL)), 0);
  EXPECT_EQ(refusal(device.try_open_xrcd(file.get(), O_CREAT)), 0);
  domain.reset();
  EXPECT_EQ(refusal(device.try_open_xrcd(file.get(), O_CREAT | O_EXCL)), 0);
}

TEST(XrcDomain, NeedsAnOpenDescriptor) {
  const Device device;
  EXPECT_EQ(refusal(device.try_open_xrcd(1 << 30)), EBADF);
}

}  // namespace
}  // namespace verbena::test
