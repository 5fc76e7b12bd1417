// Each limit, at it and past it.

#include <set>

#include "support/assertions.h"

namespace verbena::test {
namespace {

class Limit : public testing::Test {
 protected:
  [[nodiscard]] int refusal_of(const ibv_qp_cap& capacity) const {
    return refusal(device.try_create_qp(cq.get(), capacity));
  }

  [[nodiscard]] int refusal_of_srq(std::uint32_t size, std::uint32_t entries) const {
    ibv_srq_init_attr init{.attr = {.max_wr = size, .max_sge = entries}};
    return refusal(ibv_create_srq(device.pd(), &init));
  }

  Device device;
  Owned<ibv_cq> cq = device.create_cq(1);
  const ibv_device_attr limits = device.limits();
  const std::uint32_t max_depth = limits.max_qp_wr;
  const std::uint32_t max_entries = limits.max_sge;
};

TEST_F(Limit, OnQueuesIsEnforcedAtCreation) {
  EXPECT_EQ(refusal_of({max_depth + 1, 1, 1, 1, 0}), EINVAL);
  EXPECT_EQ(refusal_of({1, max_depth + 1, 1, 1, 0}), EINVAL);
  EXPECT_EQ(refusal_of({1, 1, max_entries + 1, 1, 0}), EINVAL);
  EXPECT_EQ(refusal_of({1, 1, 1, max_entries + 1, 0}), EINVAL);
  EXPECT_EQ(refusal_of({UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX}), EINVAL);
}

TEST_F(Limit, OnSharedQueuesIsEnforcedAtCreation) {
  EXPECT_EQ(refusal_of_srq(limits.max_srq_wr, limits.max_srq_sge), 0);
  EXPECT_EQ(refusal_of_srq(limits.max_srq_wr + 1, 1), EINVAL);
  EXPECT_EQ(refusal_of_srq(1, limits.max_srq_sge + 1), EINVAL);
  EXPECT_EQ(refusal_of_srq(0, 1), EINVAL);
}

TEST_F(Limit, OnCqSizeCanBeReached) {
  EXPECT_GE(device.create_cq(limits.max_cqe)->cqe, limits.max_cqe);
}

TEST_F(Limit, OnScatterEntriesCanBeUsedOnBothSides) {
  const auto [sender, receiver] = connected_pair({.capacity = {1, 1, max_entries, max_entries, 0}});
  const Bytes message = pattern(max_entries * 100);
  SgeList gather;
  SgeList scatter;
  for (std::uint32_t i = 0; i < max_entries; ++i) {
    gather.push_back(sender.stage(message.slice(100, 100 * i), 200 * (max_entries - i)));
    scatter.push_back(receiver.sge(100, 300 * i));
  }
  receiver.post_receive(scatter);
  EXPECT_EQ(sender.execute({.local = gather}), IBV_WC_SUCCESS);
  EXPECT_TRUE(received(receiver.next_receive(), message.size()));
  for (std::uint32_t i = 0; i < max_entries; ++i) {
    EXPECT_EQ(receiver.read(101, 300 * i), message.slice(100, 100 * i) + zeros(1));
  }
}

TEST_F(Limit, OnOutstandingReadsCanBeUsed) {
  const auto most = static_cast<std::uint8_t>(limits.max_qp_rd_atom);
  const auto [reader, target] =
      connected_pair({.capacity = {255, 1, 1, 1, 0},
                      .connection = {.max_rd_atomic = most, .max_dest_rd_atomic = most}});
  reader.move_to(IBV_QPS_SQD);  // So that all start together.
  for (int i = 0; i < 255; ++i)
    reader.post({IBV_WR_RDMA_READ, {reader.sge(60000)}, reader.peer_memory()});
  reader.move_to(IBV_QPS_RTS);
  for (int i = 0; i < 255; ++i) ASSERT_TRUE(succeeded(reader.next_send(), IBV_WC_RDMA_READ));
}

using SoftLimit = Limit;

TEST_F(SoftLimit, IsAdvertisedAsDocumented) {
  EXPECT_EQ(limits.max_qp_wr, 16384);
  EXPECT_EQ(limits.max_sge, 30);
  EXPECT_EQ(limits.max_qp_rd_atom, 16);
  EXPECT_GE(limits.max_qp, 16000);
  EXPECT_EQ(device.port().max_msg_sz, 1U << 30U);
}

TEST_F(SoftLimit, OfAQueueIsExactlyWhatWasAskedFor) {
  EXPECT_EQ(device.create_cq(37)->cqe, 37);
  ibv_qp_init_attr init{nullptr, cq.get(), cq.get(), nullptr, {37, 41, 3, 0, 13}, IBV_QPT_RC};
  const Owned<ibv_qp> qp = own(ibv_create_qp(device.pd(), &init));
  for (const ibv_qp_cap& granted : {init.cap, query(qp.get()).cap}) {
    EXPECT_EQ(granted.max_send_wr, 37U);
    EXPECT_EQ(granted.max_recv_wr, 41U);
    EXPECT_EQ(granted.max_send_sge, 3U);
    EXPECT_EQ(granted.max_recv_sge, 1U);
    EXPECT_EQ(granted.max_inline_data, 13U);
  }
}

TEST_F(SoftLimit, OnQueueDepthCanBeFilledButNotExceeded) {
  const auto [sender, receiver] =
      connected_pair({.capacity = {max_depth, max_depth, 1, 1, 0}, .cq_size = limits.max_qp_wr});
  for (std::uint32_t id = 0; id < max_depth; ++id) receiver.post_receive({}, id);
  EXPECT_EQ(try_post_receive(receiver.qp(), {}), ENOMEM);
  for (std::uint32_t id = 0; id < max_depth; ++id) sender.post({.id = id});
  EXPECT_EQ(sender.try_post({}), ENOMEM);
  for (std::uint32_t id = 0; id < max_depth; ++id) {
    ASSERT_TRUE(succeeded(sender.next_send(), IBV_WC_SEND, id));
    ASSERT_TRUE(received(receiver.next_receive(), 0, id));
  }
}

TEST_F(SoftLimit, OnInlineDataIs512Bytes) {
  EXPECT_EQ(refusal_of({1, 1, 1, 1, 513}), EINVAL);
  const auto [sender, receiver] = connected_pair({.capacity = {1, 1, 1, 1, 512}});
  EXPECT_EQ(sender.try_post({.local = {sender.sge(513)}, .flags = IBV_SEND_INLINE}), EINVAL);
  receiver.post_receive({receiver.sge(512)});
  sender.post({.local = {sender.stage(pattern(512))}, .flags = IBV_SEND_INLINE});
  EXPECT_TRUE(received(receiver.next_receive(), 512));
  EXPECT_EQ(receiver.read(512), pattern(512));
}

TEST_F(SoftLimit, OnMessageSizeCanBeReached) {
  // Null regions stand for all but the ends of the message, which so needs no memory.
  const std::uint32_t middle = device.port().max_msg_sz - 200;
  const auto [sender, receiver] = connected_pair();
  const Owned<ibv_mr> source = own(ibv_alloc_null_mr(sender.pd()));
  const Owned<ibv_mr> sink = own(ibv_alloc_null_mr(receiver.pd()));
  receiver.post_receive({receiver.sge(100), {0, middle, sink->lkey}, receiver.sge(100, 100)});
  sender.buffer().write(pattern(200));
  const SgeList message{sender.sge(100), {0, middle, source->lkey}, sender.sge(100, 100)};
  EXPECT_EQ(sender.execute({.local = message}), IBV_WC_SUCCESS);
  EXPECT_TRUE(received(receiver.next_receive(), middle + 200));
  EXPECT_EQ(receiver.read(200), pattern(200));
}

TEST_F(SoftLimit, OnMessageSizeCannotBeExceededOrWrappedAround) {
  const std::uint32_t largest = device.port().max_msg_sz;
  for (const int pieces : {1, 4}) {
    const auto [sender, receiver] = connected_pair({.capacity = {1, 1, 5, 1, 0}});
    const Owned<ibv_mr> source = own(ibv_alloc_null_mr(sender.pd()));
    SgeList entries{sender.sge(1)};
    for (int i = 0; i < pieces; ++i) entries.push_back({0, largest, source->lkey});
    EXPECT_EQ(sender.execute({.local = entries}), IBV_WC_LOC_LEN_ERR);
  }
}

TEST_F(SoftLimit, OnQpsCanBeReachedButNotExceeded) {
  std::vector<Owned<ibv_qp>> qps(limits.max_qp);
  std::set<std::uint32_t> numbers;
  for (Owned<ibv_qp>& qp : qps) {
    qp = own(device.try_create_qp(cq.get(), {1, 1, 1, 1, 0}));
    numbers.insert(qp->qp_num);
  }
  EXPECT_EQ(numbers.size(), qps.size());
  EXPECT_EQ(refusal_of({1, 1, 1, 1, 0}), ENOMEM);
  EXPECT_TRUE(reason_mentions({std::to_string(limits.max_qp)}));
  qps.pop_back();
  EXPECT_EQ(refusal_of({1, 1, 1, 1, 0}), 0);
}

}  // namespace
}  // namespace verbena::test
