// Connection messages that give a listener's program no event, and what its user is told of them.
#include <gmock/gmock.h>
#include <rdma/rdma_cma.h>

#include <cstring>
#include <filesystem>

#include "stats/net_counters.h"
#include "stats/snapshot.h"
#include "stranger.h"
#include "wire/cm.h"

namespace verbena::test {
namespace {

using wire::CmKind;
using wire::CmMessage;

constexpr std::uint16_t kListenersPort = 7471;

void idle_listener(const Channel& test) {
  rdma_event_channel* channel = rdma_create_event_channel();
  rdma_cm_id* id = nullptr;
  require_system(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP), "rdma_create_id");
  sockaddr_in6 any{.sin6_family = AF_INET6, .sin6_port = htons(kListenersPort)};
  require_system(rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&any)), "rdma_bind_addr");
  require_system(rdma_listen(id, 0), "rdma_listen");
  test.meet();
  test.meet();
  rdma_destroy_id(id);
  rdma_destroy_event_channel(channel);
}

class StrayMessages : public testing::Test {
 protected:
  StrayMessages() {
    wire::put_addresses(request, {client.own(), client.target()});
    server.meet();
  }
  void TearDown() override {
    server.meet();
    EXPECT_TRUE(server.exits_cleanly());
  }

  static void tell(const Stranger& sender, const CmMessage& message) {
    const wire::CmBytes bytes = wire::encode_cm(message);
    Datagram packet = sender.compose({.operation = wire::Operation::kSend,
                                      .service = wire::Service::kUd,
                                      .flags = wire::kFirst | wire::kLast,
                                      .dest_qp = wire::kManagementQp,
                                      .key = wire::kManagementQkey},
                                     bytes.size());
    std::memcpy(&packet[kHeadersSize], bytes.data(), bytes.size());
    sender.seal(packet);
    sender.send(packet);
  }
  static CmMessage ask(const Stranger& sender, const CmMessage& message) {
    tell(sender, message);
    // An earlier test's listener may still be heard refusing the request that it held.
    for (;;) {
      Datagram packet = sender.receive_datagram();
      wire::CmBytes bytes{};
      packet.resize(kHeadersSize + bytes.size());
      std::memcpy(bytes.data(), &packet[kHeadersSize], bytes.size());
      const CmMessage answer = wire::decode_cm(bytes).value();
      if (answer.remote_id == message.local_id) return answer;
    }
  }

  [[nodiscard]] std::uint64_t count_of(stats::NetCounter counter) const {
    for (const auto& entry :
         std::filesystem::directory_iterator(text("/proc/{}/fd", server.pid()))) {
      std::error_code closed;
      if (read_symlink(entry, closed) != text("/memfd:{} (deleted)", stats::kFileName)) continue;
      const Descriptor memory(open(entry.path().c_str(), O_RDONLY | O_CLOEXEC));
      return stats::read_snapshot(memory.get()).value().totals.net.at(static_cast<int>(counter));
    }
    throw std::runtime_error("the listener has no statistics");
  }

  static constexpr std::size_t kHeadersSize = 20;  // The BTH and the DETH.
  Stranger client{1};
  Process server{idle_listener};
  CmMessage request{.local_id = 1,
                    .service_id = std::uint64_t{RDMA_PS_TCP} << 16 | kListenersPort,
                    .mtu = IBV_MTU_1024};
};

TEST_F(StrayMessages, AreCountedAndExplainedIfTheyComeFromAnotherAddress) {
  // A repeated request gets a receipt, which has the server's id. It also shows that all before it
  // is done with.
  tell(client, request);
  const std::uint32_t id = ask(client, request).local_id;
  tell(client, {.kind = CmKind::kReadyToUse, .local_id = 1, .remote_id = id ^ 1});
  EXPECT_EQ(ask(client, request).kind, CmKind::kReceipt);
  EXPECT_EQ(count_of(stats::NetCounter::kNoSuchQp), 1);
  EXPECT_EQ(server.errors(), "");

  ask(Stranger(2), {.kind = CmKind::kDisconnectRequest, .local_id = 1, .remote_id = id});
  EXPECT_EQ(ask(client, request).kind, CmKind::kReceipt);
  EXPECT_EQ(count_of(stats::NetCounter::kWrongSource), 1);
  EXPECT_THAT(server.errors(), testing::HasSubstr("its connection is with another address"));
}

TEST_F(StrayMessages, AListenerSaysWhyItRefusesARequest) {
  const auto expect_refusal = [&](auto spoil, std::uint16_t status, const char* reason) {
    CmMessage spoilt = request;
    spoilt.local_id = ++request.local_id;
    spoil(spoilt);
    EXPECT_EQ(ask(client, spoilt).status, status);
    EXPECT_THAT(server.errors(), testing::HasSubstr(reason));
  };
  expect_refusal([](CmMessage& spoilt) { spoilt.mtu = 6; }, wire::kRejectMtu, "path MTU is 8192");
  expect_refusal([](CmMessage& spoilt) { spoilt.transport = 1; }, wire::kRejectTransport,
                 "another type of QP");
  expect_refusal([](CmMessage& spoilt) { wire::put_addresses(spoilt, {}); }, wire::kRejectGid,
                 "is there NAT?");
}

}  // namespace
}  // namespace verbena::test
