#include "providers/soft/gateway.h"

#include <algorithm>

#include "core/config.h"
#include "core/names.h"
#include "providers/soft/engine.h"
#include "providers/soft/tap.h"
#include "wire/grh.h"

namespace verbena::soft {
namespace {

using stats::NetCounter;

const char* describe_defect(wire::Defect defect) {
  switch (defect) {
    case wire::Defect::kOpcode:
      return "its opcode is not one that the device takes from the network";
    case wire::Defect::kVersion:
      return "its header has an unknown version";
    case wire::Defect::kPartition:
      return "its P_Key is not the default partition's";
    default:
      return "its length does not suit its opcode";
  }
}

// Nothing else can come in meanwhile, so this is shorter than on shared memory.
Nanoseconds longest_hold(const wire::Packet& packet) {
  return wire::is_reliable(packet.service) ? kMillisecond : 10 * kMillisecond;
}

}  // namespace

struct Gateway::Turn {
  link::Reader reader;
  const SoftCompletionQueue* queue;
  std::uint32_t wanted;
};

Result<std::unique_ptr<Gateway>> Gateway::open(Network& network,
                                               const net::Attachment& attachment) {
  std::unique_ptr<Gateway> gateway(new Gateway(network));
  const link::Fabric& fabric = network.fabric();
  for (const net::Interface& interface : attachment.addresses) {
    Result<std::unique_ptr<net::Port>> port =
        net::Port::open(fabric.directory(), fabric.slot(), interface.address, gateway->counters());
    if (!port) return pass_on(port);
    if (Tap* tap = network.tap()) {
      tap->capture().declare_source(interface.address);
      (*port)->outbox().capture_to(tap->capture());
      (*port)->reporting_outbox().capture_to(tap->capture());
    }
    if (!process_config().pcap.empty()) (*port)->keep_ip_headers();
    (*port)->steering().take_census();
    gateway->ports_.push_back(std::move(*port));
  }
  return gateway;
}

net::Port* Gateway::port_at(const wire::Gid& address) const {
  const auto found = std::ranges::find(ports_, address, &net::Port::address);
  return found != ports_.end() ? found->get() : nullptr;
}

link::Findings Gateway::poll(link::Reader reader, const SoftCompletionQueue* queue,
                             std::uint32_t wanted) {
  if (has_acks_) send_saved_acks(true);
  link::Findings findings;
  for (const std::unique_ptr<net::Port>& port : ports_) {
    if (!port->is_active()) continue;
    if (reader == link::Reader::kSleeper) {
      port->receive_lock().lock();
    } else if (!port->receive_lock().try_lock()) {
      continue;
    }
    const Adopted unlock(port->receive_lock());
    const link::Findings found = drain(*port, {reader, queue, wanted});
    findings = {findings.worked || found.worked, findings.held || found.held};
  }
  if (has_acks_) send_saved_acks(reader != link::Reader::kPoller);
  if (reader == link::Reader::kPoller && (findings.worked || findings.held)) {
    // The socket will wake nobody for what this call took from it and has left undone.
    store_load_fence();
    network_.fabric().doorbell().ring_if_asleep();
  }
  return findings;
}

link::Findings Gateway::drain(net::Port& port, const Turn& turn) {
  constexpr unsigned kMostPackets = 64;
  constexpr unsigned kPollsPerReading = 8;
  if (turn.reader == link::Reader::kPoller && port.count_poll() % kPollsPerReading == 0) {
    last_poll_.store(read_clock(), std::memory_order_relaxed);
  }
  net::Inbox& inbox = port.inbox();
  unsigned taken = 0;
  do {
    net::Incoming* incoming = inbox.peek();
    if (incoming == nullptr) {
      port.note_empty();
      break;
    }
    if (!take(port, *incoming, turn)) {
      port.note_held();
      break;
    }
    port.note_taken();
    inbox.pop();
    ++taken;
  } while ((taken < kMostPackets || inbox.has_leftovers()) &&
           (turn.queue == nullptr || turn.queue->size() < turn.wanted));
  if (taken != 0) counters_.add(NetCounter::kReceived, taken);
  if (taken != 0 || port.is_held()) port.note_traffic();
  return {taken != 0, port.is_held()};
}

void Gateway::drop(NetCounter counter, const Failure& why) {
  counters_.add(counter);
  explain({}, why.value());
}

bool Gateway::take(net::Port& port, net::Incoming& incoming, const Turn& turn) {
  wire::Envelope& envelope = incoming.envelope;
  wire::Decoded decoded;
  const wire::Packet& packet = decoded.headers.packet;
  wire::Defect defect = wire::decode(incoming.bytes, decoded);
  if (packet.service == wire::Service::kXrc) defect = wire::Defect::kOpcode;
  if (Tap* tap = network_.tap(); tap != nullptr && !port.is_held()) [[unlikely]]
    tap->arriving(incoming);
  if (defect != wire::Defect::kNone) [[unlikely]] {
    if (const std::optional<net::Steering::Probe> probe = net::Steering::as_probe(incoming)) {
      answer_probe(port, *probe);
    } else {
      drop(NetCounter::kMalformed, fail(EPROTO, "dropped a packet from {}: {}",
                                        gid_text(envelope.source), describe_defect(defect)));
    }
    return true;
  }
  const std::optional<std::uint16_t> identification = wire::verify(envelope, incoming.bytes);
  if (!identification) [[unlikely]] {
    drop(NetCounter::kBadIcrc,
         fail(EBADMSG,
              "dropped a packet from {} with a wrong ICRC; if all are, something translates "
              "addresses or ports on the way (NAT), which RoCE cannot cross",
              gid_text(envelope.source)));
    return true;
  }
  envelope.identification = *identification;  // The next packet's probably follows it.

  const wire::Routing routing{.source = envelope.source,
                              .destination = envelope.destination,
                              .hop_limit = incoming.hop_limit,
                              .traffic_class = incoming.traffic_class,
                              .global = 1,
                              .roce = 1,
                              .device = wire::kOtherMachine};
  const std::uint32_t slot = link::slot_of(packet.dest_qp);
  if (slot != network_.fabric().slot() && packet.dest_qp != wire::kManagementQp) [[unlikely]]
    return forward(port, slot, routing, incoming.bytes);

  constexpr Nanoseconds kStoppedPolling = 20 * kMicrosecond;
  if (turn.reader == link::Reader::kThread && packet.has(wire::kFirst) &&
      wire::is_request(packet.operation) && packet.operation != wire::Operation::kSend &&
      read_clock() - last_poll_.load(std::memory_order_relaxed) > kStoppedPolling) {
    port.note_neglect();
  }
  return deliver(decoded, routing, [&] { return port.may_hold(longest_hold(packet)); });
}

template <class MayHold>
bool Gateway::deliver(const wire::Decoded& decoded, const wire::Routing& routing,
                      MayHold may_hold) {
  wire::Arrival arrival{decoded.headers.packet, decoded.headers.source_qp, &routing,
                        decoded.payload};
  if (arrival.packet.dest_qp == wire::kManagementQp) [[unlikely]] {
    if (!network_.management().deliver(0, arrival)) counters_.add(NetCounter::kMalformed);
    return true;
  }
  bool taken = true;
  const auto offer = [&](Engine& engine) {
    taken = engine.receive_from_network(arrival);
    if (taken || may_hold()) return;
    arrival.packet.flags |= wire::kNoRnrRetry;
    taken = engine.receive_from_network(arrival);
  };
  if (!network_.queue_pairs().visit(arrival.packet.dest_qp, offer)) {
    counters_.add(NetCounter::kNoSuchQp);
  }
  return taken;
}

bool Gateway::forward(net::Port& port, std::uint32_t slot, const wire::Routing& routing,
                      std::span<const std::byte> bytes) {
  link::Link* link = network_.fabric().reach(slot).value_or(nullptr);
  if (link == nullptr) {
    counters_.add(NetCounter::kNoSuchQp);
    return true;
  }
  port.steering().note_stray();
  const Locked locked(link->send_lock());
  std::byte* payload = link->is_open()
                           ? link->reserve({wire::Operation::kForwarded, wire::Service::kUc},
                                           nullptr, 0, sizeof routing + bytes.size())
                           : nullptr;
  counters_.add(payload != nullptr ? NetCounter::kForwarded : NetCounter::kUnforwarded);
  if (payload == nullptr) return true;
  std::memcpy(payload, &routing, sizeof routing);
  std::ranges::copy(bytes, payload + sizeof routing);
  link->commit();
  link->signal();
  return true;
}

void Gateway::answer_probe(net::Port& port, const net::Steering::Probe& probe) {
  port.steering().note_asker(probe.asker);
  link::Link* link = network_.fabric().reach(probe.asker).value_or(nullptr);
  if (link == nullptr) return;
  link->notify({.operation = wire::Operation::kSocketNotice,
                .service = wire::Service::kUc,
                .immediate = wire::is_ipv4(port.address()) ? 1U : 0U,
                .key = probe.place});
}

bool Gateway::receive_from_sibling(link::Link& link, const wire::Arrival& arrival) {
  if (arrival.packet.operation == wire::Operation::kSocketNotice) {
    for (const std::unique_ptr<net::Port>& port : ports_) {
      if (wire::is_ipv4(port->address()) != (arrival.packet.immediate != 0)) continue;
      port->steering().note_answer(link.slot(), arrival.packet.key);
    }
    return true;
  }
  wire::Routing routing;
  wire::Decoded decoded;
  if (arrival.payload.size() < sizeof routing) return true;
  std::memcpy(&routing, arrival.payload.data(), sizeof routing);
  if (port_at(routing.destination) == nullptr ||
      wire::decode(arrival.payload.subspan(sizeof routing), decoded) != wire::Defect::kNone) {
    counters_.add(NetCounter::kWrongSource);
    return true;
  }
  return deliver(decoded, routing,
                 [&] { return link.may_hold(longest_hold(decoded.headers.packet)); });
}

void Gateway::report_refusals() {
  for (const std::unique_ptr<net::Port>& port : ports_) {
    while (const std::optional<wire::Gid> remote = port->next_refusal()) {
      if (Management::Agent* agent = network_.management().agent()) agent->port_closed(*remote);
    }
  }
}

bool Gateway::save_ack(std::uint32_t qp_number, bool expects_reply) {
  const Locked locked(acks_lock_);
  if (ack_count_ == acks_.size()) return false;
  acks_[ack_count_++] = {qp_number, expects_reply};
  has_acks_ = true;
  return true;
}

void Gateway::send_saved_acks(bool all) {
  decltype(acks_) due;
  std::size_t due_count = 0;
  {
    const Locked locked(acks_lock_);
    const std::size_t count = std::exchange(ack_count_, 0);
    for (const SavedAck& ack : std::span(acks_).first(count)) {
      (all || !ack.expects_reply ? due[due_count++] : acks_[ack_count_++]) = ack;
    }
    has_acks_ = ack_count_ != 0;
  }
  for (const SavedAck& ack : std::span(due).first(due_count)) {
    network_.queue_pairs().visit(ack.qp_number, [](Engine& engine) { engine.send_saved_ack(); });
  }
}

void Gateway::wait_for_copies() {
  for (const std::unique_ptr<net::Port>& port : ports_) {
    port->receive_lock().wait_for_holder();
    port->outbox().lock().wait_for_holder();
  }
}

}  // namespace verbena::soft
