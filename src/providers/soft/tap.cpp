#include "providers/soft/tap.h"

#include "core/config.h"
#include "net/steering.h"
#include "wire/grh.h"

namespace verbena::soft {
namespace {

// RoCE has no LIDs, so they show as 127.0.0.<LID>, and an unknown address as 127.0.0.1.
wire::Gid stand_in_for(std::uint16_t lid) {
  const std::array<std::uint8_t, 4> address{127, 0, static_cast<std::uint8_t>(lid >> 8),
                                            static_cast<std::uint8_t>(lid != 0 ? lid : 1)};
  return wire::ipv4_gid(address.data());
}

wire::Routing with_addresses(wire::Routing routing, std::uint16_t dest_lid) {
  if (routing.global == 0) {
    routing.source = stand_in_for(routing.source_lid);
    routing.destination = stand_in_for(dest_lid);
  } else if (wire::is_ipv4(routing.source) != wire::is_ipv4(routing.destination)) {
    // Shared memory lets the two differ in family, but an IP header cannot.
    routing.source = wire::is_ipv4(routing.destination) ? stand_in_for(0) : wire::Gid{};
  }
  return routing;
}

}  // namespace

std::unique_ptr<Tap> Tap::open() {
  std::unique_ptr<capture::Capture> capture = capture::Capture::open(process_config().pcap);
  return capture != nullptr ? std::make_unique<Tap>(std::move(capture)) : nullptr;
}

void Tap::note_route(std::uint32_t qp_number, const Route& route, std::uint16_t dest_lid) {
  const Locked locked(lock_);
  routes_[qp_number] = {with_addresses(route.routing, dest_lid), route.dest_qp, route.service};
}

Tap::Route Tap::route_of(std::uint32_t qp_number) {
  const Locked locked(lock_);
  const auto found = routes_.find(qp_number);
  return found != routes_.end() ? found->second : Route{with_addresses({}, 0)};
}

void Tap::record(const wire::Arrival& packet, bool is_ours) {
  const std::uint32_t dest_qp = packet.packet.dest_qp;
  wire::Routing routing;
  if (packet.packet.service == wire::Service::kUd && packet.routing != nullptr) {
    routing = with_addresses(*packet.routing, packet.routing->device);
  } else {
    routing = route_of(is_ours ? packet.source_qp : dest_qp).routing;
    if (!is_ours) std::swap(routing.source, routing.destination);
  }
  const std::uint32_t source_qp = dest_qp == wire::kManagementQp ? dest_qp : packet.source_qp;
  // As on adapters, a connection has a port of its own, the same in both directions.
  const auto port = static_cast<std::uint16_t>(0xc000 | ((source_qp + dest_qp) & 0x3fff));
  capture_->record(
      {{routing.source, routing.destination, port},
       routing.traffic_class,
       routing.hop_limit,
       routing.flow_label},
      {packet.packet, source_qp, packet.routing != nullptr ? packet.routing->srq_number : 0},
      packet.payload);
}

void Tap::sending(link::Link& link, std::uint32_t source_qp) {
  mark(link);
  wire::Arrival packet = link.reserved();
  packet.source_qp = source_qp;
  record(packet, true);
}

void Tap::arriving(const link::Link& link, const wire::Arrival& arrival) {
  // A record that is held has been offered before, and the gateway has seen what is passed on.
  if (link.peer_capture() == capture_->identity() || link.is_held() ||
      (arrival.routing != nullptr && arrival.routing->device == wire::kOtherMachine)) {
    return;
  }
  record(arrival, false);
}

void Tap::arriving(const net::Incoming& incoming) {
  constexpr std::size_t kShortestPacket = wire::kBaseHeaderSize + wire::kIcrcSize;
  if (net::Steering::as_probe(incoming)) return;
  wire::Frame frame{incoming.envelope, incoming.traffic_class, incoming.hop_limit};
  // A socket does not show the identification, but an intact packet's ICRC does.
  if (incoming.bytes.size() >= kShortestPacket) {
    frame.envelope.identification = wire::verify(incoming.envelope, incoming.bytes).value_or(0);
  }
  capture_->record_received(frame, incoming.bytes);
}

// A peer that captures sends its ACKs as packets, so this one has recorded nothing.
void Tap::ack_arriving(std::uint32_t qp_number, std::uint32_t psn) {
  const Route route = route_of(qp_number);
  record({{.operation = wire::Operation::kAcknowledge,
           .service = route.service,
           .dest_qp = qp_number,
           .psn = psn,
           .immediate = wire::kAck},
          route.dest_qp},
         false);
}

}  // namespace verbena::soft
