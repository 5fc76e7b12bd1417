// Two-sided messages, on every transport.
#include <arpa/inet.h>

#include "support/assertions.h"
#include "support/transports.h"

namespace verbena::test {
namespace {

class Send : public TransportTest {};
VERBENA_TEST_ON(Send, through_both_apis({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND}));

TEST_P(Send, DeliversItsBytesAndCompletesOnBothSides) {
  const auto [sender, receiver] = make_pair();
  const std::size_t header = receiver.header_size();
  receiver.post_receive({receiver.sge(1000)}, 7);
  sender.post({.local = {sender.stage(pattern(100))}, .id = 9});

  const ibv_wc sent = sender.next_send();
  EXPECT_TRUE(succeeded(sent, IBV_WC_SEND, 9));
  EXPECT_EQ(sent.qp_num, sender.qp()->qp_num);
  const ibv_wc arrived = receiver.next_receive();
  EXPECT_TRUE(received(arrived, header + 100, 7));
  EXPECT_EQ(arrived.qp_num, receiver.qp()->qp_num);
  EXPECT_EQ(arrived.wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV), 0U);
  EXPECT_EQ(receiver.read(200, header), pattern(100) + zeros(100));
}

TEST_P(Send, CarriesImmediateData) {
  const auto [sender, receiver] = make_pair();
  receiver.post_receive({receiver.sge(1000)});
  sender.post({.opcode = IBV_WR_SEND_WITH_IMM,
               .local = {sender.stage(pattern(100))},
               .immediate = htonl(0x01020304)});

  EXPECT_TRUE(succeeded(sender.next_send(), IBV_WC_SEND));
  const ibv_wc arrived = receiver.next_receive();
  EXPECT_TRUE(received(arrived, receiver.header_size() + 100));
  EXPECT_NE(arrived.wc_flags & IBV_WC_WITH_IMM, 0U);
  EXPECT_EQ(ntohl(arrived.imm_data), 0x01020304U);
  EXPECT_EQ(receiver.read(100, receiver.header_size()), pattern(100));
}

TEST_P(Send, MayBeEmpty) {
  const auto [sender, receiver] = make_pair();
  receiver.post_receive({receiver.sge(100)});
  EXPECT_EQ(sender.execute({.opcode = IBV_WR_SEND}), IBV_WC_SUCCESS);
  EXPECT_TRUE(received(receiver.next_receive(), receiver.header_size()));
}

TEST_P(Send, GathersAndScattersAtDifferentBoundaries) {
  const auto [sender, receiver] = make_pair();
  const std::size_t header = receiver.header_size();
  const Bytes message = pattern(600);
  receiver.post_receive(
      {receiver.sge(header + 250, 3000), receiver.sge(1, 2000), receiver.sge(500, 1000)});
  sender.post(
      {.local = {sender.stage(message.slice(7), 5001), sender.stage(message.slice(493, 7), 3),
                 sender.stage(message.slice(100, 500), 900)}});

  EXPECT_TRUE(succeeded(sender.next_send(), IBV_WC_SEND));
  EXPECT_TRUE(received(receiver.next_receive(), header + 600));
  EXPECT_EQ(receiver.read(250, 3000 + header) + receiver.read(1, 2000) + receiver.read(500, 1000),
            message + zeros(151));
}

TEST_P(Send, TakesInlineDataFromUnregisteredMemoryAtOnce) {
  const auto [sender, receiver] = make_pair();
  const Pages unregistered(64);
  unregistered.write(pattern(64));
  receiver.post_receive({receiver.sge(1000)});
  sender.post({.local = {{unregistered.address(), 10, 0}, {unregistered.address(10), 54, 0}},
               .flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE});
  unregistered.write(zeros(64));

  EXPECT_TRUE(succeeded(sender.next_send(), IBV_WC_SEND));
  EXPECT_TRUE(received(receiver.next_receive(), receiver.header_size() + 64));
  EXPECT_EQ(receiver.read(64, receiver.header_size()), pattern(64));
}

TEST_P(Send, ArrivesInTheOrderOfPosting) {
  constexpr std::uint32_t kCount = 32;
  const auto [sender, receiver] = make_pair();
  const std::size_t header = receiver.header_size();
  for (std::uint32_t i = 0; i < kCount; ++i) receiver.post_receive({receiver.sge(100, i * 100)}, i);
  for (std::uint32_t i = 0; i < kCount; ++i) {
    sender.post({.local = {sender.stage(pattern(i + 1, i), i * 100)}, .id = i});
  }
  for (std::uint32_t i = 0; i < kCount; ++i) {
    EXPECT_TRUE(succeeded(sender.next_send(), IBV_WC_SEND, i));
    EXPECT_TRUE(received(receiver.next_receive(), header + i + 1, i));
    EXPECT_EQ(receiver.read(i + 1, i * 100 + header), pattern(i + 1, i));
  }
}

TEST_P(Send, CompletesOnlyAtTheReceiverWhenUnsignaled) {
  const auto [sender, receiver] = make_pair();
  receiver.post_receive({receiver.sge(100)});
  sender.post({.local = {sender.stage(pattern(8))}, .flags = 0});
  EXPECT_TRUE(received(receiver.next_receive(), receiver.header_size() + 8));
  EXPECT_TRUE(delivers(sender, receiver));
}

TEST_P(Send, AlwaysCompletesOnAQpThatSignalsAll) {
  const auto [sender, receiver] = make_pair({.signal_all = true});
  receiver.post_receive({receiver.sge(100)});
  EXPECT_EQ(sender.execute({.local = {sender.sge(8)}, .flags = 0}), IBV_WC_SUCCESS);
}

TEST_P(Send, KeepsWorkingAsTheQueuesWrapAround) {
  const auto [sender, receiver] = make_pair({.capacity = {3, 3, 1, 1, 0}, .cq_size = 3});
  for (int i = 0; i < 300; ++i) ASSERT_TRUE(delivers(sender, receiver)) << "message " << i;
}

class ConnectedSend : public TransportTest {
 protected:
  static void expect_exact_fit(const Pair& pair, std::uint32_t size) {
    const auto& [sender, receiver] = pair;
    receiver.post_receive({receiver.sge(size)});
    EXPECT_EQ(sender.execute({.local = {sender.stage(pattern(size, size))}}), IBV_WC_SUCCESS);
    EXPECT_TRUE(received(receiver.next_receive(), size));
    EXPECT_EQ(receiver.read(size + 1), pattern(size, size) + zeros(1));
  }
};
VERBENA_TEST_ON(ConnectedSend, through_post_send({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_XRC_SEND}));

TEST_P(ConnectedSend, FillsAReceiveExactlyAtEverySizeAroundAPacket) {
  const Pair pair = make_pair({.buffer_size = 2 << 20});
  for (const int size : {1, 3, 1023, 1024, 1025, 2048, 65535, 65537, (1 << 20) + 1}) {
    expect_exact_fit(pair, size);
  }
}

TEST_P(ConnectedSend, WorksAtEveryPathMtu) {
  const ibv_mtu largest = Device().port().active_mtu;
  for (const ibv_mtu mtu : {IBV_MTU_256, IBV_MTU_512, IBV_MTU_1024, IBV_MTU_2048, IBV_MTU_4096}) {
    if (mtu <= largest) expect_exact_fit(make_pair({.connection = {.mtu = mtu}}), 10000);
  }
}

TEST_P(ConnectedSend, CrossesTheEndOfThePsnSpace) {
  const Pair pair = make_pair({.connection = {.psn = 0xfffffe}});
  expect_exact_fit(pair, 5000);
  expect_exact_fit(pair, 6000);
}

TEST_P(ConnectedSend, FitsAReceiveWithNoBufferWhenEmpty) {
  const auto [sender, receiver] = make_pair();
  receiver.post_receive({});
  EXPECT_EQ(sender.execute({.opcode = IBV_WR_SEND}), IBV_WC_SUCCESS);
  EXPECT_TRUE(received(receiver.next_receive(), 0));
}

TEST(Loopback, AQpMayBeConnectedToItself) {
  Endpoint endpoint;
  endpoint.connect(endpoint.address());
  endpoint.post_receive({endpoint.sge(5000, 5000)});
  EXPECT_EQ(endpoint.execute({.local = {endpoint.stage(pattern(5000))}}), IBV_WC_SUCCESS);
  EXPECT_TRUE(received(endpoint.next_receive(), 5000));
  EXPECT_EQ(endpoint.read(5000, 5000), pattern(5000));
}

}  // namespace
}  // namespace verbena::test
