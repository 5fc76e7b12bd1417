// Engine: traffic with other machines.
#include <bit>

#include "core/names.h"
#include "providers/soft/engine.h"
#include "providers/soft/engine_turn.h"
#include "providers/soft/flow.h"
#include "providers/soft/gateway.h"

namespace verbena::soft {
namespace {

net::Target target_of(const wire::Routing& routing) {
  return {routing.destination, routing.traffic_class, routing.hop_limit};
}

// The wire does not say what the sender's path MTU is, but a packet's size can betray it.
std::uint8_t apparent_mtu_shift(const wire::Arrival& arrival, std::uint8_t own) {
  const std::size_t size = arrival.payload.size();
  const bool is_full = !arrival.packet.has(wire::kLast) && std::has_single_bit(size) && size >= 256;
  return is_full || size > std::size_t{1} << own
             ? static_cast<std::uint8_t>(std::bit_width(size - 1))
             : own;
}

}  // namespace

void Engine::FlowDeleter::operator()(Flow* flow) const { delete flow; }

void Engine::connect_across(const wire::Routing& routing) {
  connect(nullptr);
  flow_.reset(new Flow{*network_.gateway()->port_at(routing.source), target_of(routing)});
}

transport::Congestion* Engine::flow_congestion() {
  return wire::is_reliable(connection().service) ? &flow_->congestion : nullptr;
}

bool Engine::admit_from_network(const wire::Arrival& arrival) {
  const transport::Connection& own = connection();
  stats::NetCounters& counters = network_.gateway()->counters();
  if (own.state < IBV_QPS_RTR || own.state == IBV_QPS_ERR) {
    counters.add(stats::NetCounter::kNoSuchQp);
    return false;
  }
  const wire::Gid& source = arrival.routing->source;
  if (arrival.packet.service != own.service ||
      (own.service != wire::Service::kUd && (!flow_ || source != flow_->peer.address))) {
    counters.add(stats::NetCounter::kWrongSource);
    explain(fail(EHOSTUNREACH,
                 "dropped a packet from {}, since this QP is connected elsewhere or is of another "
                 "type; check grh.dgid here, and sgid_index there",
                 gid_text(source))
                .value());
    return false;
  }
  return true;
}

bool Engine::receive_from_network(wire::Arrival arrival) {
  if (!admit_from_network(arrival)) [[unlikely]]
    return true;
  if (flow_) {
    arrival.source_qp = connection().dest_qp;
    arrival.packet.mtu_shift = apparent_mtu_shift(arrival, connection().mtu_shift);
  }
  if (arrival.packet.has(wire::kNoRnrRetry)) had_receive_ = false;  // It has waited in vain.
  Turn turn(*this);
  const bool taken = take(arrival);
  turn.finish();
  return taken;
}

std::byte* Engine::reserve_in(net::Port& port, const net::Target& target,
                              const wire::Packet& packet, std::size_t size) {
  if (held_port_ != &port) {
    release_output();
    port.outbox().lock().lock();
    held_port_ = &port;
    port.note_traffic();
  }
  return port.outbox().reserve(target, {packet, number_}, size);
}

std::byte* Engine::reserve_in_flow(const wire::Packet& packet, std::size_t size) {
  constexpr Nanoseconds kPromptReply = 20 * kMicrosecond;
  Flow& flow = *flow_;
  // No window limits a long read's response or a UC message, and others need the port meanwhile.
  constexpr std::size_t kMostInATurn = 1 << 20;
  if (turn_bytes_ >= kMostInATurn) [[unlikely]] {
    wake_at(now());
    return nullptr;
  }
  turn_bytes_ += size;
  if (!wire::is_request(packet.operation)) {
    if (flow.saved_ack && wire::psn_distance(*flow.saved_ack, packet.psn) >= 0) {
      flow.saved_ack.reset();  // This response says as much.
    }
  } else if (!flow.has_replied && flow.last_request != 0) {
    flow.has_replied = true;
    flow.converses = now() - flow.last_request < kPromptReply;
  }
  return reserve_in(flow.port, flow.peer, packet, size);
}

std::byte* Engine::reserve_across(const wire::Packet& packet, const wire::Routing& routing,
                                  std::size_t size) {
  return reserve_in(*network_.gateway()->port_at(routing.source), target_of(routing), packet, size);
}

void Engine::borrow(const std::byte* payload) { held_port_->outbox().lend(payload); }

void Engine::commit_to_port() { held_port_->outbox().commit(); }

// Shared memory has no ICRC to fail, so there the packet is lost at once.
void Engine::commit_corrupted() {
  if (held_port_ == nullptr) return;
  commit_to_port();
  held_port_->outbox().corrupt_last();
}

// Being short, a saved ACK can end the datagram that is going anyway.
void Engine::release_port() {
  net::Outbox& outbox = std::exchange(held_port_, nullptr)->outbox();
  if (flow_ && flow_->saved_ack) {
    const std::uint32_t psn = *std::exchange(flow_->saved_ack, std::nullopt);
    outbox.reserve(flow_->peer, {endpoint_.responder().acknowledgement(wire::kAck, psn)}, 0);
    outbox.commit();
  }
  const Adopted unlock(outbox.lock());
  outbox.flush();
}

bool Engine::save_ack(std::uint32_t psn) {
  if (!flow_) return false;
  Flow& flow = *flow_;
  flow.converses = flow.converses && flow.has_replied;
  flow.has_replied = false;
  flow.last_request = now();
  if (!flow.saved_ack && !network_.gateway()->save_ack(number_, flow.converses)) return false;
  flow.saved_ack = psn;
  return true;
}

void Engine::send_saved_ack() {
  if (!flow_ || !flow_->saved_ack) return;
  release_output();
  flow_->port.outbox().lock().lock();
  held_port_ = &flow_->port;
  release_port();
}

}  // namespace verbena::soft
