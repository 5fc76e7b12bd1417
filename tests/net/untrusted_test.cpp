// Packets that no honest peer sends, from a plain socket on the other host.
#include <algorithm>
#include <random>

#include "stranger.h"
#include "support/assertions.h"
#include "wire/roce.h"

namespace verbena::test {
namespace {

using wire::Operation;

constexpr std::uint8_t kOnly = wire::kFirst | wire::kLast | wire::kAckRequest;

// The target's region is the middle page of three.
class Untrusted : public testing::Test {
 protected:
  Untrusted() : region_(own(ibv_reg_mr(target.pd(), pages_.data() + kPage, kPage, kFullAccess))) {
    target.connect(stranger.address());
  }
  void TearDown() override {
    EXPECT_EQ(pages_.read(kPage), zeros(kPage));
    EXPECT_EQ(pages_.read(kPage, 2 * kPage), zeros(kPage));
  }

  [[nodiscard]] wire::Packet request(Operation operation, std::uint32_t length,
                                     std::uint64_t offset = 0) const {
    return {.operation = operation,
            .flags = kOnly,
            .dest_qp = target.qp()->qp_num,
            .psn = kFirstPsn,
            .key = region_->rkey,
            .length = length,
            .address = pages_.address(kPage) + offset};
  }
  [[nodiscard]] Bytes region() const { return pages_.read(kPage, kPage); }

  // Packets keep their order, so this also shows that nothing before it was answered or took a PSN.
  void expect_no_effect() const {
    stranger.send(stranger.compose(request(Operation::kRead, 8), 0));
    const wire::Packet answer = stranger.receive();
    EXPECT_EQ(answer.operation, Operation::kReadResponse);
    EXPECT_EQ(answer.psn, kFirstPsn);
    EXPECT_EQ(region(), zeros(kPage));
  }
  void expect_nak(const wire::Packet& packet, std::size_t size, std::uint8_t syndrome) const {
    stranger.send(stranger.compose(packet, size));
    const wire::Packet answer = stranger.receive();
    EXPECT_EQ(answer.operation, Operation::kAcknowledge);
    EXPECT_EQ(answer.immediate, syndrome);
    EXPECT_EQ(answer.psn, kFirstPsn);
    EXPECT_EQ(region(), zeros(kPage));
  }

  static constexpr std::size_t kPage = 4096;
  Stranger stranger{1};
  Endpoint target;

 private:
  Pages pages_{3 * kPage};
  Owned<ibv_mr> region_;
};

TEST_F(Untrusted, AShortPacketIsDropped) {
  const Datagram whole = stranger.compose(request(Operation::kWrite, 8), 8);
  for (auto end = whole.begin(); end != whole.end(); ++end) stranger.send({whole.begin(), end});
  expect_no_effect();
}

TEST_F(Untrusted, ACorruptPacketIsDropped) {
  for (std::size_t at = 5; at < 40; ++at) {
    Datagram bytes = stranger.compose(request(Operation::kWrite, 8), 8);
    bytes[at] ^= std::byte{0x10};
    stranger.send(bytes);
  }
  expect_no_effect();
}

TEST_F(Untrusted, APacketForAnotherQpOrServiceIsDropped) {
  for (const std::uint32_t other :
       {0U, 1U, target.qp()->qp_num ^ 1, target.qp()->qp_num ^ 0x8000, wire::kMulticastQp}) {
    wire::Packet packet = request(Operation::kWrite, 8);
    packet.dest_qp = other;
    stranger.send(stranger.compose(packet, 8));
  }
  for (const wire::Service other : {wire::Service::kUc, wire::Service::kXrc}) {
    wire::Packet packet = request(Operation::kWrite, 8);
    packet.service = other;
    stranger.send(stranger.compose(packet, 8));
  }
  expect_no_effect();
}

TEST_F(Untrusted, APacketFromAThirdHostIsDropped) {
  const Stranger third(2);
  third.send(third.compose(request(Operation::kWrite, 8), 8));
  expect_no_effect();
}

TEST_F(Untrusted, AResponseToNothingIsDropped) {
  stranger.send(stranger.compose(request(Operation::kReadResponse, 0), 8));
  stranger.send(stranger.compose(request(Operation::kAtomicResponse, 0), 8));
  expect_no_effect();
  EXPECT_EQ(target.state(), IBV_QPS_RTS);
}

TEST_F(Untrusted, AStaleWriteIsAcknowledgedAndNotCarriedOut) {
  wire::Packet packet = request(Operation::kWrite, 8);
  packet.psn -= 5;
  stranger.send(stranger.compose(packet, 8));
  const wire::Packet answer = stranger.receive();
  EXPECT_EQ(answer.immediate, wire::kAck);
  EXPECT_EQ(answer.psn, kFirstPsn - 1);
  expect_no_effect();
}

TEST_F(Untrusted, APacketFromTheFutureGetsASequenceNak) {
  wire::Packet packet = request(Operation::kWrite, 8);
  packet.psn += 5;
  expect_nak(packet, 8, wire::kNakSequence);
  expect_no_effect();
}

TEST_F(Untrusted, AWriteThatEndsPastItsRegionGetsAnAccessNak) {
  expect_nak(request(Operation::kWrite, 8, kPage - 4), 8, wire::kNakAccess);
}

TEST_F(Untrusted, AReadThatBeginsBeforeItsRegionGetsAnAccessNak) {
  expect_nak(request(Operation::kRead, 8, -4), 0, wire::kNakAccess);
}

TEST_F(Untrusted, AWriteLongerThanItSaysIsAnInvalidRequest) {
  expect_nak(request(Operation::kWrite, 4, kPage - 4), 64, wire::kNakInvalidRequest);
}

TEST_F(Untrusted, APacketLongerThanThePathMtuIsAnInvalidRequest) {
  expect_nak(request(Operation::kWrite, 1028), 1028, wire::kNakInvalidRequest);
}

TEST_F(Untrusted, TheMiddleOfNoMessageIsAnInvalidRequest) {
  wire::Packet packet = request(Operation::kWrite, 0);
  packet.flags = 0;
  expect_nak(packet, 1024, wire::kNakInvalidRequest);
}

TEST_F(Untrusted, AResponseLongerThanThePathMtuFailsItsRead) {
  target.post({IBV_WR_RDMA_READ, {target.sge(2048)}});
  EXPECT_EQ(stranger.receive().operation, Operation::kRead);
  stranger.send(stranger.compose(request(Operation::kReadResponse, 0), 2048));
  EXPECT_TRUE(failed(target.next_send(), IBV_WC_BAD_RESP_ERR));
  EXPECT_TRUE(reason_mentions({"path_mtu"}));
  EXPECT_EQ(target.read(2048), zeros(2048));
}

// Other devices ask for all of a read at once.
TEST_F(Untrusted, ALongReadLeavesThePortFreeForARepeatedRequest) {
  constexpr std::uint32_t kLength = 256 << 20;
  const Buffer large(target.pd(), kLength);
  wire::Packet packet = request(Operation::kRead, kLength);
  packet.address = large.remote().address;
  packet.key = large.remote().key;
  const Datagram whole = stranger.compose(packet, 0);
  packet.length = 8;
  stranger.send_together(whole, stranger.compose(packet, 0));
  // With no window the answers overflow the socket, so the second is asked for until it comes.
  std::uint32_t furthest = 0;
  for (wire::Packet answer; !(answer.has(wire::kFirst) && answer.has(wire::kLast));) {
    answer = stranger.receive();
    furthest = std::max(furthest, answer.psn - kFirstPsn);
    if (stranger.is_idle()) stranger.send(stranger.compose(packet, 0));
  }
  EXPECT_LT(furthest, kLength / 1024 / 2);
  target.move_to(IBV_QPS_RESET);
}

TEST_F(Untrusted, ScrambledRequestsWithAValidKeyAndIcrcStayWithinTheRegion) {
  // Packets keep their order, so a datagram's arrival shows that the request before it is done
  // with.
  Endpoint witness({.type = IBV_QPT_UD});
  witness.connect(stranger.address());
  const Datagram marker = stranger.compose({.operation = Operation::kSend,
                                            .service = wire::Service::kUd,
                                            .flags = wire::kFirst | wire::kLast,
                                            .dest_qp = witness.qp()->qp_num,
                                            .key = kQkey},
                                           0);
  std::mt19937 random(1);  // NOLINT(cert-msc*): a failure must repeat.
  for (int round = 0; round < 1000; ++round) {
    const auto size = static_cast<std::uint32_t>(random() % 64);
    Datagram bytes =
        stranger.compose(request(Operation::kWrite, size, kPage - random() % 80), size);
    bytes[random() % 2 == 0 ? 0 : random() % 28] = static_cast<std::byte>(random() % 32);
    stranger.seal(bytes);
    witness.post_receive({witness.sge(kGrhSize)});
    stranger.send(bytes);
    stranger.send(marker);
    ASSERT_TRUE(received(witness.next_receive(), kGrhSize));
    target.move_to(IBV_QPS_RESET);
    target.connect(stranger.address());
  }
  EXPECT_NE(region(), zeros(kPage)) << "not one packet was carried out";
}

}  // namespace
}  // namespace verbena::test
