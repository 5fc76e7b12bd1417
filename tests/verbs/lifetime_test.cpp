// Creating and destroying objects that depend on one another.

#include "support/assertions.h"

namespace verbena::test {
namespace {

constexpr ibv_qp_cap kSmallest{1, 1, 1, 1, 0};

TEST(Busy, IsAPdWithAnyKindOfObject) {
  const Device device;
  const auto dealloc_beside = [&](const auto& /*object*/) { return ibv_dealloc_pd(device.pd()); };
  const Owned<ibv_cq> cq = device.create_cq(1);
  ibv_ah_attr path = device.path();
  ASSERT_EQ(dealloc_beside(Buffer(device.pd(), 8)), EBUSY);
  ASSERT_EQ(dealloc_beside(own(device.try_create_qp(cq.get(), kSmallest))), EBUSY);
  ASSERT_EQ(dealloc_beside(device.create_srq(1)), EBUSY);
  ASSERT_EQ(dealloc_beside(own(ibv_alloc_mw(device.pd(), IBV_MW_TYPE_1))), EBUSY);
  ASSERT_EQ(dealloc_beside(own(ibv_create_ah(device.pd(), &path))), EBUSY);
}

TEST(Busy, AreTheCqsAndChannelOfAQpAndTheyKeepWorking) {
  const auto [sender, receiver] = connected_pair({.with_channel = true});
  ASSERT_EQ(ibv_destroy_cq(sender.send_cq()), EBUSY);
  ASSERT_EQ(ibv_destroy_cq(receiver.receive_cq()), EBUSY);
  ASSERT_EQ(ibv_destroy_comp_channel(receiver.channel()), EBUSY);
  ASSERT_EQ(ibv_req_notify_cq(receiver.receive_cq(), 0), 0);
  EXPECT_TRUE(delivers(sender, receiver));
  EXPECT_EQ(next_notified_cq(receiver.channel()), receiver.receive_cq());
}

TEST(Busy, IsAnSrqWithAQpAndItKeepsWorking) {
  const auto device = std::make_shared<Device>();
  const Owned<ibv_srq> srq = device->create_srq(1);
  const auto [sender, receiver] = connected_pair({}, {.device = device, .srq = srq.get()});
  ASSERT_EQ(ibv_destroy_srq(srq.get()), EBUSY);
  EXPECT_TRUE(delivers(sender, receiver));
}

TEST(Busy, IsTheCqOfAnXrcSrq) {
  const Endpoint target({.type = IBV_QPT_XRC_RECV});
  EXPECT_EQ(ibv_destroy_cq(target.receive_cq()), EBUSY);
}

TEST(QpCreation, NeedsAKnownTypeAndCqsOfTheSameContext) {
  const Device device;
  const Device other;
  EXPECT_EQ(refusal(device.try_create_qp(nullptr, kSmallest)), EINVAL);
  EXPECT_EQ(refusal(device.try_create_qp(other.create_cq(1).get(), kSmallest)), EINVAL);
  EXPECT_NE(refusal(device.try_create_qp(device.create_cq(1).get(), kSmallest, ibv_qp_type(77))),
            0);
}

TEST(QpCreation, ReturnsAQpInResetThatNamesItsParts) {
  const Device device;
  const Owned<ibv_cq> cq = device.create_cq(1);
  int tag = 0;
  ibv_qp_init_attr init{&tag, cq.get(), cq.get(), nullptr, kSmallest, IBV_QPT_UD};
  const Owned<ibv_qp> qp = own(ibv_create_qp(device.pd(), &init));
  EXPECT_EQ(qp->state, IBV_QPS_RESET);
  EXPECT_EQ(qp->qp_context, &tag);
  EXPECT_EQ(qp->context, device.context());
  EXPECT_EQ(qp->pd, device.pd());
  EXPECT_EQ(qp->send_cq, cq.get());
  EXPECT_EQ(qp->qp_type, IBV_QPT_UD);
  EXPECT_GT(qp->qp_num, 1U);
  EXPECT_LT(qp->qp_num, 0xffffffU);
}

TEST(QpDestruction, InMidTransferFailsThePeerAndEndsAllAccessToMemory) {
  constexpr std::size_t kSize = 4 << 20;
  for (const ibv_wr_opcode opcode : {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ}) {
    Endpoint requester({.buffer_size = kSize, .connection = kImpatient});
    auto target = std::make_unique<Endpoint>(Options{.buffer_size = kSize});
    requester.connect(target->address());
    target->connect(requester.address());
    for (int i = 0; i < 8; ++i) {
      requester.post({.opcode = opcode,
                      .local = {requester.sge(kSize)},
                      .remote = requester.peer_memory(),
                      .flags = 0});
    }
    requester.post({});  // It finds no receive, so the queue cannot finish first.
    target.reset();      // Its memory is unmapped too: a late copy would fault.
    EXPECT_TRUE(failed(requester.next_send(), IBV_WC_RETRY_EXC_ERR));
  }
}

TEST(Close, FreesWhatIsLeftAndDisconnectsIt) {
  Endpoint writer({.connection = kImpatient});
  const Pages pages(8);
  Owned<ibv_context> context = open_device();
  ibv_pd* const pd = own(ibv_alloc_pd(context.get())).release();
  ibv_comp_channel* const channel = own(ibv_create_comp_channel(context.get())).release();
  ibv_cq* const cq = own(ibv_create_cq(context.get(), 1, nullptr, channel, 0)).release();
  ibv_mr* const mr = own(ibv_reg_mr(pd, pages.data(), 8, kFullAccess)).release();
  ibv_qp_init_attr init{nullptr, cq, cq, nullptr, kSmallest, IBV_QPT_RC};
  ibv_qp* const qp = own(ibv_create_qp(pd, &init)).release();
  bring_up(qp, writer.address());
  writer.connect({.path = writer.device().path(), .qp_num = qp->qp_num});
  const Request write{IBV_WR_RDMA_WRITE, {writer.sge(8)}, {pages.address(), mr->rkey}};
  ASSERT_EQ(writer.execute(write), IBV_WC_SUCCESS);

  context.reset();  // LeakSanitizer checks the rest.
  EXPECT_EQ(writer.execute(write), IBV_WC_RETRY_EXC_ERR);
}

}  // namespace
}  // namespace verbena::test
