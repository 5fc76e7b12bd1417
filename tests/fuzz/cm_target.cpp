// Connection messages to a program's ids, from another machine or from a process of the fabric.
#include <cstring>

#include "fuzz/cm_program.h"
#include "fuzz/machine.h"
#include "fuzz/ring_peer.h"
#include "fuzz/roce_peer.h"
#include "fuzz/targets.h"
#include "wire/cm.h"

namespace verbena::fuzz {
namespace {

using wire::CmKind;
using wire::CmMessage;

// Makes messages that fit the conversations so far, and then damages them.
class CmPeer {
 public:
  explicit CmPeer(Peer& way) : way_(way) {}

  void send(Input& input) {
    listen();
    using enum CmKind;
    const CmKind kind = input.pick({kRequest, kReply, kReadyToUse, kDisconnectRequest,
                                    kDisconnectReply, kReject, kReceipt, kLookup, kLookupReply});
    CmMessage message = usual(kind, input);
    if (wire::opens_exchange(kind) && (!input.one_in(4) || talks_.empty())) {
      // The library remembers its answers, so an id is never used again.
      static std::uint32_t last_id = 0;
      talks_.push_back({.own_id = ++last_id});
    }
    if (!talks_.empty()) {
      const Talk& talk = talks_[talks_.size() - 1 - input.below(talks_.size())];
      message.local_id = talk.own_id;
      message.remote_id = talk.their_id;
      message.transaction = talk.transaction;
      if (kind == kDisconnectRequest) message.qp_number = talk.their_qp;
    }
    Forgery forgery{{{.operation = wire::Operation::kSend,
                      .service = wire::Service::kUd,
                      .flags = wire::kFirst | wire::kLast,
                      .dest_qp = wire::kManagementQp,
                      .key = wire::kManagementQkey}},
                    std::vector<std::byte>(sizeof(wire::CmBytes))};
    std::memcpy(forgery.payload.data(), wire::encode_cm(message).data(), sizeof(wire::CmBytes));
    input.damage(forgery.payload);
    way_.send(forgery, input);
  }

  void listen() {
    way_.listen([&](const wire::Packet& packet, std::span<const std::byte> payload) {
      if (packet.dest_qp != wire::kManagementQp) return;
      wire::CmBytes bytes{};
      insist(payload.size() == bytes.size(), "the library's messages are whole");
      std::memcpy(bytes.data(), payload.data(), bytes.size());
      const std::optional<CmMessage> message = wire::decode_cm(bytes);
      if (!message) report_finding("the library's messages are well-formed");
      hear(*message);
    });
  }

 private:
  struct Talk {
    std::uint32_t own_id = 0;
    std::uint32_t their_id = 0;
    std::uint32_t their_qp = 0;
    std::uint64_t transaction = 0;
  };

  CmMessage usual(CmKind kind, Input& input) const {
    constexpr std::uint64_t kVerbenaGuid = 0x0056'42ff'fe00'0002;
    const rdma_port_space space = kind == CmKind::kLookup ? RDMA_PS_UDP : RDMA_PS_TCP;
    CmMessage message{.kind = kind,
                      .service_id = (std::uint64_t{space} << 16) | CmProgram::kPort,
                      .ca_guid = input.pick<std::uint64_t>({1, kVerbenaGuid}),
                      .qp_number = way_.place().first_qp,
                      .responder_resources = 1,
                      .initiator_depth = 1,
                      .remote_response_time = 18,
                      .local_response_time = 18,
                      .ack_timeout = 14,
                      .max_resends = 3,
                      .mtu = IBV_MTU_1024};
    if (wire::opens_exchange(kind)) wire::put_addresses(message, {way_.place().host, kOwnHost, 1});
    if (kind == CmKind::kReject || kind == CmKind::kReceipt || kind == CmKind::kLookupReply) {
      message.about = static_cast<std::uint8_t>(input.below(4));
      message.status = static_cast<std::uint16_t>(input.below(40));
    }
    return message;
  }

  void hear(const CmMessage& message) {
    auto talk = wire::opens_exchange(message.kind)
                    ? std::ranges::find(talks_, message.local_id, &Talk::their_id)
                    : std::ranges::find(talks_, message.remote_id, &Talk::own_id);
    if (talk == talks_.end()) {
      if (!wire::opens_exchange(message.kind)) return;
      talk = talks_.insert(talk, {.own_id = ~message.local_id});
    }
    talk->their_id = message.local_id;
    talk->transaction = message.transaction;
    if (message.kind == CmKind::kRequest || message.kind == CmKind::kReply) {
      talk->their_qp = message.qp_number;
    }
  }

  Peer& way_;
  std::vector<Talk> talks_;
};

void play_connections(Peer& way, Input& input) {
  CmPeer peer(way);
  CmProgram program(input);
  while (!input.empty()) {
    switch (input.below(10)) {
      case 0:
      case 1:
      case 2:
        peer.send(input);
        run_thread();
        break;
      case 3:
        peer.send(input);
        break;
      case 4:
      case 5:
        program.take_events(input);
        break;
      case 6:
        program.connect(input);
        break;
      case 7:
      case 8:
        program.call(input);
        break;
      default:
        for (unsigned timers = input.pick({1, 2, 8, 32}); timers > 0; --timers) {
          pass_time(10 * kSecond);
        }
    }
  }
  run_thread();
  program.take_events(input);
  peer.listen();
}

// Any QP's number names its process.
std::uint32_t some_qp_number() {
  Input plainest({});
  return Program(lasting_memory(), RocePeer().place(), plainest).qp(0).qp->qp_num;
}

}  // namespace

void fuzz_cm(Input& input) {
  static const std::uint32_t qp_number = some_qp_number();
  if (input.one_in(4)) {
    RingPeer neighbour;
    neighbour.meet(qp_number);
    play_connections(neighbour, input);
  } else {
    RocePeer stranger;
    play_connections(stranger, input);
  }
  settle();
}

}  // namespace verbena::fuzz
