#include "providers/soft/management.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "core/names.h"
#include "providers/soft/gateway.h"
#include "providers/soft/network.h"
#include "providers/soft/tap.h"
#include "wire/cm.h"
#include "wire/roce.h"

namespace verbena::soft {
namespace {

constexpr wire::Packet kManagementPacket{.operation = wire::Operation::kSend,
                                         .service = wire::Service::kUd,
                                         .flags = wire::kFirst | wire::kLast,
                                         .dest_qp = wire::kManagementQp,
                                         .key = wire::kManagementQkey};

wire::Routing routing_between(const wire::Gid& source, const wire::Gid& destination,
                              bool crosses_machines) {
  constexpr std::uint8_t kHopLimit = 64;
  return {.source = source,
          .destination = destination,
          .hop_limit = kHopLimit,
          .global = 1,
          .roce = 1,
          .device = crosses_machines ? wire::kOtherMachine : std::uint8_t{0}};
}

}  // namespace

Result<void> Management::send(const Route& route, const Mad& mad, bool corrupt) {
  const wire::Routing routing = routing_between(route.local, route.remote, route.slot == 0);
  if (route.slot != 0) return corrupt ? Result<void>() : post(route.slot, routing, mad);
  net::Port* port =
      network_.gateway() != nullptr ? network_.gateway()->port_at(route.local) : nullptr;
  if (port == nullptr) {
    return fail(ENETUNREACH, "reaching another machine from {} needs --net with that address",
                gid_text(route.local));
  }
  port->note_traffic();
  net::Outbox& outbox = port->reporting_outbox();
  const Locked locked(outbox.lock());
  std::ranges::copy(
      mad, outbox.reserve({route.remote}, {kManagementPacket, wire::kManagementQp}, mad.size()));
  outbox.commit();
  if (corrupt) outbox.corrupt_last();
  outbox.flush();
  return {};
}

void Management::report_loss(std::uint32_t slot) {
  link::Link* link = network_.fabric().reach(slot % link::kSlotCount).value_or(nullptr);
  if (link == nullptr) return;
  link->notify({.operation = wire::Operation::kDropNotice,
                .service = wire::Service::kUd,
                .dest_qp = wire::kManagementQp});
}

std::string Management::agent_topic(const wire::Gid& address) {
  return 'a' + net::sharing_topic(address);
}

bool Management::has_agent_at(std::uint32_t slot, const wire::Gid& address) const {
  return network_.fabric().directory().has_subscriber(agent_topic(address), slot).value_or(false);
}

Result<void> Management::forward(std::uint32_t slot, const Route& route, const Mad& mad) {
  // To an agent and then to the holder of the port. Any further, and it is going round.
  constexpr std::uint8_t kMostHops = 2;
  if (route.hops >= kMostHops || !has_agent_at(slot, route.local)) {
    return with_voice(Voice::kNever, fail(ECONNREFUSED, "no process takes it at that address"));
  }
  wire::Routing routing = routing_between(route.remote, route.local, true);
  routing.service_level = route.hops + 1;
  return post(slot, routing, mad);
}

Result<void> Management::post(std::uint32_t slot, const wire::Routing& routing, const Mad& mad) {
  // Enough for every connection of a process that has been stopped.
  constexpr std::size_t kMostLetters = 4 * link::kIndexCount;
  Result<link::Link*> link = network_.fabric().reach(slot % link::kSlotCount);
  if (!link) return pass_on(link);
  const Locked locked(lock_);
  if (letters_.size() == kMostLetters) {
    return fail(ENOBUFS, "{} connection messages wait for processes that take none", kMostLetters);
  }
  const bool is_first = std::ranges::find(letters_, *link, &Letter::link) == letters_.end();
  // Another machine sends again, and must not use up the room of this one's connections.
  if (!is_first && routing.device == wire::kOtherMachine) return {};
  letters_.push_back({*link, routing, mad});
  if (is_first) send_letters();
  return {};
}

void Management::send_letters() {
  std::vector<link::Link*> full;
  std::erase_if(letters_, [&](const Letter& letter) {
    link::Link& link = *letter.link;
    if (std::ranges::find(full, &link) != full.end()) return false;
    const Locked locked(link.send_lock());
    if (!link.is_open()) return true;
    std::byte* payload = link.reserve(kManagementPacket, &letter.routing, 0, letter.mad.size());
    if (payload == nullptr) {
      link.wait_for_room_once(wire::kManagementQp);
      full.push_back(&link);
      return false;
    }
    std::ranges::copy(letter.mad, payload);
    // What is passed on from another machine was recorded as it came in.
    if (Tap* tap = network_.tap(); tap != nullptr && letter.routing.device != wire::kOtherMachine) {
      tap->sending(link, wire::kManagementQp);
    }
    link.commit();
    link.signal();
    return true;
  });
}

void Management::resume() {
  const Locked locked(lock_);
  send_letters();
}

bool Management::deliver(std::uint32_t from_slot, const wire::Arrival& arrival) {
  if (arrival.packet.operation == wire::Operation::kDropNotice) {
    if (Agent* receiver = agent()) receiver->expect_loss();
    return true;
  }
  Mad mad;
  if (arrival.packet.service != wire::Service::kUd || arrival.routing == nullptr ||
      arrival.packet.key != wire::kManagementQkey || arrival.payload.size() != mad.size()) {
    return false;
  }
  std::ranges::copy(arrival.payload, mad.begin());
  if (from_slot == 0 && !wire::decode_cm(std::bit_cast<wire::CmBytes>(mad))) return false;
  const wire::Routing& routing = *arrival.routing;
  const Route route{routing.destination, routing.source,
                    routing.device == wire::kOtherMachine ? 0 : from_slot, routing.service_level};
  if (Agent* receiver = agent()) {
    receiver->receive(route, mad);
  } else if (from_slot == 0) {
    relay(route, mad);
  }
  return true;
}

// Any process that shares the RoCE port may get a connection message. What is dropped is resent.
void Management::relay(const Route& route, const Mad& mad) {
  // A search takes a millisecond or two.
  constexpr Nanoseconds kSearchInterval = 10 * kMillisecond;
  const NoCancel no_cancel;
  const link::Directory& directory = network_.fabric().directory();
  std::uint32_t slot = known_agent_;
  if (slot == 0 || !has_agent_at(slot, route.local)) {
    if (read_clock() < next_search_) return;
    const Result<std::vector<std::uint32_t>> agents =
        directory.subscribers(agent_topic(route.local));
    next_search_ = read_clock() + kSearchInterval;
    if (!agents) return;
    known_agent_ = slot = agents->empty() ? 0 : agents->front();
  }
  if (slot != 0) return static_cast<void>(forward(slot, route, mad));
  const auto message = wire::decode_cm(std::bit_cast<wire::CmBytes>(mad));
  if (const auto answer = message ? wire::answer_from_nobody(*message) : std::nullopt) {
    static_cast<void>(send(route, std::bit_cast<Mad>(wire::encode_cm(*answer))));
  }
}

void Management::wake_at(Nanoseconds deadline) {
  const Locked locked(lock_);
  if (deadline >= wake_) return;
  network_.timers().add(deadline, Timers::kManagement);
  wake_ = deadline;
}

void Management::on_timer() {
  {
    const Locked locked(lock_);
    if (read_clock() < wake_) return;  // An earlier request has taken this one's place.
    wake_ = kNoDeadline;
  }
  if (Agent* receiver = agent()) receiver->on_timer();
}

void Management::peer_ended(std::uint32_t slot) {
  {
    const Locked locked(lock_);
    std::erase_if(letters_, [&](const Letter& letter) { return letter.link->slot() == slot; });
  }
  if (Agent* receiver = agent()) receiver->peer_ended(slot);
}

}  // namespace verbena::soft
