// The messages' format, and the state machine when they are lost, repeated, reordered or forged.
#include <algorithm>
#include <random>

#include "cm/ids.h"
#include "cm/simulated_hosts.h"
#include "unit/capture.h"

namespace verbena::test {
namespace {

using wire::CmKind;
using wire::CmMessage;
using Fit = cm::Exchange::Fit;
using Events = std::vector<rdma_cm_event_type>;

wire::CmBytes captured_datagram(std::size_t frame) {
  constexpr std::size_t kTransportHeaders = 20;
  wire::CmBytes bytes{};
  std::memcpy(bytes.data(),
              &verbena::test::read_reference_capture().at(frame - 1).bytes.at(kTransportHeaders),
              bytes.size());
  return bytes;
}

CmMessage captured_message(std::size_t frame) {
  return wire::decode_cm(captured_datagram(frame)).value_or(CmMessage{});
}

TEST(CmFormat, ReproducesEveryMessageThatLinuxSent) {
  for (const std::size_t frame : {1, 2, 3, 36, 37, 38, 39, 40, 41}) {
    CmMessage message = captured_message(frame);
    if (const auto addresses = wire::get_addresses(message)) {
      message.private_data.fill(0);
      wire::put_addresses(message, *addresses);
    }
    EXPECT_EQ(wire::encode_cm(message), captured_datagram(frame)) << "frame " << frame;
  }
}

// The values are as tshark shows them.
TEST(CmFormat, FindsEachFieldWhereLinuxPutIt) {
  const CmMessage request = captured_message(1);
  EXPECT_EQ(std::tuple(request.local_id, request.service_id, request.qp_number, request.psn),
            std::tuple(0x2355cb36U, 0x1061c06UL, 0x11U, 0x98c017U));
  EXPECT_EQ((std::vector<int>{request.mtu, request.retry_count, request.max_resends,
                              request.ack_timeout, request.hop_limit, request.local_response_time}),
            std::vector({3, 7, 15, 19, 64, 20}));
  const wire::CmAddresses addresses = wire::get_addresses(request).value_or(wire::CmAddresses{});
  EXPECT_EQ(std::tuple(addresses.source, addresses.destination, addresses.source_port),
            std::tuple(request.local_gid, request.remote_gid, 0x9574));
  const CmMessage reply = captured_message(2);
  EXPECT_EQ(std::tuple(reply.remote_id, reply.psn, reply.rnr_retry_count, reply.ca_guid),
            std::tuple(request.local_id, 0x79589fU, 7, 0xc0fffe000201UL));
  EXPECT_EQ(wire::answer_from_nobody(captured_message(38)), captured_message(39));
  EXPECT_EQ(wire::answer_from_nobody(captured_message(36)), captured_message(37));
  EXPECT_EQ(std::pair(captured_message(41).qp_number, captured_message(41).qkey),
            std::pair(0x12U, 0x01234567U));
}

TEST(CmFormat, RefusesOtherClassesVersionsMethodsAndKinds) {
  for (const std::size_t byte : {0, 1, 2, 3, 16, 17}) {
    wire::CmBytes bytes = captured_datagram(1);
    bytes[byte] ^= 0x40;
    EXPECT_EQ(wire::decode_cm(bytes), std::nullopt) << "byte " << byte;
  }
}

struct CmProtocol : ::testing::Test {
  void lose_first(CmKind kind) {
    network.fate = [kind, lost = false](const CmMessage& message) mutable {
      const bool loses = message.kind == kind && !std::exchange(lost, true);
      return loses ? std::vector<Nanoseconds>{} : std::vector{kMicrosecond};
    };
  }
  void release_all() {
    for (SimulatedHost* host : {&client, &server}) {
      for (const SimulatedEnd& end : host->ends) end.connection->release();
      host->ends.clear();
    }
  }

  SimulatedHosts network;
  SimulatedHost& client = network.add();
  SimulatedHost& server = network.add();
  const Events active_life = {RDMA_CM_EVENT_CONNECT_RESPONSE, RDMA_CM_EVENT_DISCONNECTED,
                              RDMA_CM_EVENT_TIMEWAIT_EXIT};
  const Events passive_life = {RDMA_CM_EVENT_ESTABLISHED, RDMA_CM_EVENT_DISCONNECTED,
                               RDMA_CM_EVENT_TIMEWAIT_EXIT};
};

TEST_F(CmProtocol, RecoversFromAnyOneLossWithinATenthOfASecond) {
  for (const CmKind kind : {CmKind::kRequest, CmKind::kReply, CmKind::kReadyToUse,
                            CmKind::kDisconnectRequest, CmKind::kDisconnectReply}) {
    lose_first(kind);
    const SimulatedEnd& end = client.connect(server);
    network.run_for(100 * kMillisecond);
    ASSERT_EQ(server.ends.size(), 1);
    ASSERT_EQ(server.ends.front().events, Events{RDMA_CM_EVENT_ESTABLISHED});
    end.connection->disconnect();
    network.run_for(100 * kMillisecond);
    EXPECT_EQ(end.events.back(), RDMA_CM_EVENT_DISCONNECTED);
    release_all();
  }
}

TEST_F(CmProtocol, GivesEachEventOnceThoughMessagesAreLostRepeatedAndReordered) {
  constexpr std::size_t kConnections = 200;
  std::mt19937 random(1);
  network.fate = [&](const CmMessage&) {
    std::vector<Nanoseconds> delays(std::array{0, 0, 0, 1, 1, 1, 1, 1, 2, 3}[random() % 10]);
    for (Nanoseconds& delay : delays)
      delay = static_cast<Nanoseconds>(random() % 200) * kMillisecond;
    return delays;
  };
  for (std::size_t i = 0; i < kConnections; ++i) client.connect(server);
  network.run_for(30 * kSecond);
  ASSERT_EQ(server.ends.size(), kConnections);
  for (const SimulatedEnd& end : client.ends) end.connection->disconnect();
  for (const SimulatedEnd& end : server.ends) {
    if (random() % 2 == 0) end.connection->disconnect();
  }
  network.run_for(30 * kSecond);
  for (const SimulatedEnd& end : client.ends) EXPECT_EQ(end.events, active_life);
  for (const SimulatedEnd& end : server.ends) EXPECT_EQ(end.events, passive_life);
  release_all();
  EXPECT_EQ(client.exchange->size() + server.exchange->size(), 0);
}

TEST_F(CmProtocol, RepeatsALostAnswerWithoutASecondRequestEvenOnceTheIdHasGone) {
  server.on_request = [](SimulatedEnd& end) {
    end.connection->reject({.status = wire::kRejectByProgram});
    std::exchange(end.connection, nullptr)->release();
  };
  lose_first(CmKind::kReject);
  const SimulatedEnd& connected = client.connect(server);
  network.run_for(kSecond);
  lose_first(CmKind::kLookupReply);
  const SimulatedEnd& looked_up = client.connect(server, CmKind::kLookup);
  network.run_for(kSecond);
  EXPECT_EQ(connected.statuses, std::vector<int>{wire::kRejectByProgram});
  EXPECT_EQ(looked_up.statuses, std::vector<int>{wire::kLookupRejected});
  EXPECT_EQ(server.ends.size(), 2);
}

TEST_F(CmProtocol, WaitsAMomentForAListenerAndNoLonger) {
  server.listens = false;
  const SimulatedEnd& early = client.connect(server);
  network.run_for(cm::kListenerGrace - 20 * kMillisecond);
  const SimulatedEnd& late = client.connect(server);
  network.run_for(30 * kMillisecond);
  server.listens = true;
  network.run_for(kSecond);
  EXPECT_EQ(early.statuses, std::vector<int>{wire::kRejectNoListener});
  EXPECT_EQ(late.events, Events{RDMA_CM_EVENT_CONNECT_RESPONSE});
}

TEST_F(CmProtocol, BacksOffAndGivesUpOnSilence) {
  server.is_stopped = true;
  const SimulatedEnd& end = client.connect(server);
  network.run_for(cm::kPatience - kSecond);
  EXPECT_EQ(end.events, Events{});
  network.run_for(3 * kSecond);
  EXPECT_EQ(end.events, Events{RDMA_CM_EVENT_UNREACHABLE});
  EXPECT_EQ(end.statuses, std::vector{-ETIMEDOUT});
  EXPECT_LT(network.count_sent(CmKind::kRequest), 80);
}

TEST_F(CmProtocol, WaitsForAProgramThatIsSlowToAccept) {
  const auto accept = std::exchange(server.on_request, [](SimulatedEnd&) {});
  const SimulatedEnd& end = client.connect(server);
  network.run_for(3 * cm::kPatience);
  accept(server.ends.front());
  network.run_for(kSecond);
  EXPECT_EQ(end.events, Events{RDMA_CM_EVENT_CONNECT_RESPONSE});
}

TEST_F(CmProtocol, ResendsTheDisconnectOfADestroyedIdAndThenForgetsIt) {
  SimulatedEnd& end = client.connect(server);
  network.run_for(kSecond);
  lose_first(CmKind::kDisconnectRequest);
  std::exchange(end.connection, nullptr)->release();
  network.run_for(100 * kMillisecond);
  EXPECT_EQ(server.ends.front().events.back(), RDMA_CM_EVENT_DISCONNECTED);
  EXPECT_EQ(client.exchange->size(), 0);
}

TEST_F(CmProtocol, ProbesAProcessOnceASecondAndTakesOnlyAnAnswerForDeath) {
  for (int i = 0; i < 100; ++i) client.connect(server);
  network.run_for(100 * kMillisecond);
  server.is_stopped = true;
  network.run_for(200 * kSecond);
  EXPECT_EQ(network.count_sent(CmKind::kReceipt), 200);
  for (const SimulatedEnd& end : client.ends) ASSERT_EQ(end.events.size(), 1);

  server.restart();
  server.is_stopped = false;
  network.run_for(kSecond);
  for (const SimulatedEnd& end : client.ends) {
    EXPECT_EQ(end.events.back(), RDMA_CM_EVENT_DISCONNECTED);
  }
  network.run_for(kSecond);
  network.sent.clear();
  network.run_for(10 * kSecond);
  EXPECT_TRUE(network.sent.empty());
}

TEST_F(CmProtocol, ProbesNoOtherKindOfPeer) {
  SimulatedHost& kernel = network.add(0xc0fffe000201);
  client.connect(kernel);
  network.run_for(100 * kMillisecond);
  kernel.is_stopped = true;
  network.run_for(10 * kSecond);
  EXPECT_EQ(network.count_sent(CmKind::kReceipt), 0);
}

TEST_F(CmProtocol, IgnoresMessagesWithTheWrongAddressIdOrQp) {
  const SimulatedHost& stranger = network.add();
  const SimulatedEnd& end = client.connect(server);
  network.run_for(100 * kMillisecond);
  const CmMessage reply = *end.connection->reply();
  const CmMessage genuine{.kind = CmKind::kDisconnectRequest,
                          .local_id = reply.local_id,
                          .remote_id = reply.remote_id,
                          .qp_number = 1};
  EXPECT_EQ(client.exchange->receive({client.gid, stranger.gid}, genuine), Fit::kWrongSource);
  client.exchange->port_closed(stranger.gid);
  for (const auto field : {&CmMessage::local_id, &CmMessage::remote_id, &CmMessage::qp_number}) {
    CmMessage forged = genuine;
    ++(forged.*field);
    client.exchange->receive({client.gid, server.gid}, forged);
  }
  EXPECT_EQ(end.events.size(), 1);
  const CmMessage late{.kind = CmKind::kReadyToUse, .remote_id = reply.remote_id + 1};
  EXPECT_EQ(client.exchange->receive({client.gid, server.gid}, late), Fit::kStray);
  EXPECT_EQ(client.exchange->receive({client.gid, server.gid}, genuine), Fit::kTaken);
  EXPECT_EQ(end.events.back(), RDMA_CM_EVENT_DISCONNECTED);
}

TEST_F(CmProtocol, KeepsNothingAfterAnyMessagesInAnyState) {
  std::mt19937 random(2);
  for (int round = 0; round < 200; ++round) {
    client.connect(server, random() % 4 == 0 ? CmKind::kLookup : CmKind::kRequest);
    network.run_for(static_cast<Nanoseconds>(random() % 400) * kMicrosecond);
    for (int i = 0; i < 10; ++i) {
      // With the ids of a real message, so that it finds a connection.
      CmMessage message = network.sent[random() % network.sent.size()];
      message.kind = static_cast<CmKind>(static_cast<unsigned>(CmKind::kRequest) + random() % 9);
      message.status = static_cast<std::uint16_t>(random() % 12);
      message.about = static_cast<std::uint8_t>(random() % 4);
      server.exchange->receive({server.gid, client.gid}, message);
      client.exchange->receive({client.gid, server.gid}, message);
    }
    release_all();
    client.listens = server.listens = false;
    network.run_for(10 * kSecond);
    ASSERT_EQ(client.exchange->size() + server.exchange->size(), 0);
    client.listens = server.listens = true;
    network.sent.clear();
  }
}

}  // namespace
}  // namespace verbena::test
