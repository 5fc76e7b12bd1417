// What an outbox gives the kernel, as a socket at its own address receives it.
#include "net/outbox.h"

#include <netinet/udp.h>

#include "hosts.h"
#include "net/inbox.h"
#include "net/sockets.h"
#include "support/assertions.h"

namespace verbena::test {
namespace {

class Sending : public testing::Test {
 protected:
  struct Queued {
    net::Target target;
    std::vector<std::byte> payload;
  };

  Sending() { net::report_ip_headers(socket_, address_); }

  void queue(std::uint8_t flags, std::size_t size, std::uint8_t traffic_class = 0,
             std::uint8_t hop_limit = 0) {
    Queued& added = queued_.emplace_back(
        Queued{{address_, traffic_class, hop_limit}, std::vector<std::byte>(size)});
    for (std::byte& byte : added.payload) byte = static_cast<std::byte>(++seed_ % 251);
    outbox_->reserve(added.target, {{wire::Operation::kWrite, wire::Service::kRc, flags}}, size);
    outbox_->lend(added.payload.data());
    outbox_->commit();
  }
  void abandon(std::size_t size) {
    outbox_->reserve({address_}, {{wire::Operation::kWrite}}, size);
  }

  // Expects all that was queued, and returns how many packets each datagram had.
  std::vector<unsigned> deliver() {
    outbox_->flush();
    std::vector<unsigned> counts;
    for (const Queued& expected : std::exchange(queued_, {})) {
      if (!inbox_->has_leftovers()) {
        await_readable(socket_.get());
        counts.push_back(0);
      }
      expect_packet(*inbox_->peek(), expected);
      inbox_->pop();
      ++counts.back();
    }
    EXPECT_EQ(inbox_->peek(), nullptr);
    return counts;
  }

 private:
  static void expect_packet(const net::Incoming& incoming, const Queued& expected) {
    constexpr std::uint8_t kSystemsHopLimit = 64;
    wire::Decoded decoded;
    ASSERT_EQ(wire::decode(incoming.bytes, decoded), wire::Defect::kNone);
    EXPECT_EQ(wire::verify(incoming.envelope, incoming.bytes), incoming.envelope.identification);
    EXPECT_TRUE(std::ranges::equal(decoded.payload, expected.payload));
    EXPECT_EQ(incoming.traffic_class, expected.target.traffic_class);
    const std::uint8_t hop_limit = expected.target.hop_limit;
    EXPECT_EQ(incoming.hop_limit, hop_limit != 0 ? hop_limit : kSystemsHopLimit);
  }

  static verbena::Descriptor bind_roce_port(const wire::Gid& address) {
    net::SocketAddress own(address, wire::kRocePort);
    verbena::Descriptor made =
        verbena::Descriptor::adopt(socket(own.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0),
                                   "create a socket")
            .value();
    require_system(bind(made.get(), own.get(), net::SocketAddress::kSize), "bind");
    EXPECT_TRUE(net::set_option(made, SOL_UDP, UDP_GRO, 1));
    return made;
  }

  wire::Gid address_ = net::attach("eth0").value().addresses.front().address;
  verbena::Descriptor socket_ = bind_roce_port(address_);
  stats::NetCounters counters_;
  std::unique_ptr<net::Outbox> outbox_ = std::make_unique<net::Outbox>(socket_, counters_);
  std::unique_ptr<net::Inbox> inbox_ = std::make_unique<net::Inbox>(socket_, address_);
  std::vector<Queued> queued_;
  std::uint32_t seed_ = 0;
};

TEST_F(Sending, AWriteOf64KibTakesTwoDatagrams) {
  queue(wire::kFirst, 4096);
  for (int count = 0; count < 14; ++count) queue(0, 4096);
  queue(wire::kLast, 4096);
  EXPECT_EQ(deliver(), (std::vector{2U, 14U}));
}

TEST_F(Sending, MoreDatagramsThanOneCallTakesArriveInOrder) {
  for (std::size_t count = 1; count <= 40; ++count) queue(wire::kLast, 4 * count);
  EXPECT_EQ(deliver(), std::vector(40, 1U));
}

TEST_F(Sending, AnAbandonedPacketLeavesNoTrace) {
  abandon(1024);
  queue(0, 256);
  abandon(1024);
  queue(0, 256);
  abandon(1024);
  EXPECT_EQ(deliver(), std::vector{2U});
}

// Enough repeats move the manner from each message to the socket.
TEST_F(Sending, EachDatagramKeepsItsOwnMannerAfterALongRunOfAnother) {
  const auto converse = [&] {
    for (int round = 0; round < 100; ++round) {
      queue(wire::kLast, 64, 0x20, 7);
      queue(wire::kLast, 4, 0x20, 7);
      ASSERT_EQ(deliver(), std::vector{2U});
    }
  };
  for (const std::size_t size : {4, 64, 68, 1024}) {
    converse();
    queue(wire::kLast, size, 0x20, 7);
    EXPECT_EQ(deliver(), std::vector{1U});
    converse();
    queue(wire::kLast, size);
    EXPECT_EQ(deliver(), std::vector{1U});
  }
}

}  // namespace
}  // namespace verbena::test
