// Engine: choosing a link for each packet, and taking turns on it.
#include "providers/soft/engine.h"
#include "providers/soft/tap.h"

namespace verbena::soft {
namespace {

// A packet this small may pass QPs that wait for room, so bulk traffic delays no latency test.
constexpr std::size_t kPassingSize = 256;
constexpr std::size_t kTurnBytes = link::kRingSize / 2;

}  // namespace

bool Engine::hold_link() {
  if (held_link_ != nullptr) return true;
  if (link_ == nullptr) [[unlikely]]
    return false;
  if (holds_scratch_ || held_port_ != nullptr) [[unlikely]]
    release_output();
  link_->send_lock().lock();
  if (link_->generation() != generation_) [[unlikely]] {
    link_->send_lock().unlock();
    return false;
  }
  held_link_ = link_;
  return true;
}

void Engine::release_output() {
  if (link::Link* link = std::exchange(held_link_, nullptr)) {
    if (std::exchange(unsignalled_, false)) link->signal();
    link->send_lock().unlock();
  } else if (std::exchange(holds_scratch_, false)) {
    network_.scratch().lock.unlock();
  } else if (held_port_ != nullptr) {
    release_port();
  }
}

std::byte* Engine::wait_for_room(link::Link& link) {
  if (!waiting_) link.wait_for_room(number_);
  waiting_ = true;
  return nullptr;
}

std::byte* Engine::reserve_on_link(const wire::Packet& packet, const wire::Routing* routing,
                                   std::size_t size) {
  if (packet.service == wire::Service::kUd) return reserve_datagram(packet, *routing, size);
  if (!hold_link()) [[unlikely]]
    return flow_ ? reserve_in_flow(packet, size) : reserve_without_link(packet);
  if (size > kPassingSize) {
    if (turn_bytes_ >= kTurnBytes || (link_->has_waiters() && !has_turn_))
      return wait_for_room(*link_);
    turn_bytes_ += size;
  }
  std::byte* payload = link_->reserve(packet, routing, number_, size, peer_device_);
  return payload != nullptr ? payload : wait_for_room(*link_);
}

void Engine::commit_to_link() {
  if (held_link_ == nullptr) [[unlikely]]
    return held_port_ != nullptr ? commit_to_port() : commit_scratch();
  if (Tap* tap = network_.tap()) [[unlikely]]
    tap->sending(*held_link_, connection().qp_number);
  held_link_->commit();
  // A sleeping peer can start on the first chunk while we copy the rest.
  unsignalled_ = turn_bytes_ != link::kMaxPayload;
  if (!unsignalled_) held_link_->signal();
}

// A reliable request fails; anything else vanishes, as on a wire, after the usual checks of its
// keys.
std::byte* Engine::reserve_without_link(const wire::Packet& packet) {
  if (wire::is_reliable(packet.service) && wire::is_request(packet.operation)) {
    lost_peer_ = true;
    return nullptr;
  }
  return hold_scratch().payload.data();
}

Scratch& Engine::hold_scratch() {
  Scratch& scratch = network_.scratch();
  release_output();
  scratch.lock.lock();
  holds_scratch_ = true;
  scratch.targets.clear();
  return scratch;
}

void Engine::commit_scratch() {
  const Scratch& scratch = network_.scratch();
  Tap* tap = scratch.targets.empty() ? nullptr : network_.tap();
  if (tap != nullptr) {
    tap->sending_to_group(
        {scratch.packet, number_, scratch.routing, {scratch.payload.data(), scratch.size}});
  }
  for (link::Link* link : scratch.targets) {
    const Locked locked(link->send_lock());
    std::byte* payload = link->is_open()
                             ? link->reserve(scratch.packet, scratch.routing, number_, scratch.size)
                             : nullptr;
    if (payload == nullptr) continue;
    std::memcpy(payload, scratch.payload.data(), scratch.size);
    if (tap != nullptr) tap->mark(*link);
    link->commit();
    link->signal();
  }
}

// Under the send lock of a link that is full. One stuck reader must not stop datagrams to others.
bool Engine::should_drop_datagrams(link::Link& link) {
  if (!link.is_stuck()) {
    wake_at(now() + link::Link::kStuckAfter);
    wait_for_room(link);
    return false;
  }
  waiting_ = false;
  explain(fail(ENOBUFS, "dropped a datagram: the process in slot {} has taken nothing for 100 ms",
               link.slot())
              .value());
  return true;
}

std::byte* Engine::reserve_datagram(const wire::Packet& packet, const wire::Routing& routing,
                                    std::size_t size) {
  if (packet.dest_qp == wire::kMulticastQp) [[unlikely]]
    return reserve_for_group(packet, routing, size);
  if (routing.device == wire::kOtherMachine && packet.dest_qp != 0) {
    return reserve_across(packet, routing, size);
  }
  const std::uint32_t slot = link::slot_of(packet.dest_qp);
  if (link_ == nullptr || link_->slot() != slot || !is_peer(*link_)) {
    release_output();
    Result<link::Link*> link = network_.fabric().reach(slot);
    if (!link && link.error().code != ECONNREFUSED) explain(link.error());
    connect(link.value_or(nullptr));
  }
  if (!hold_link()) [[unlikely]]
    return reserve_without_link(packet);
  if (std::byte* payload = link_->reserve(packet, &routing, number_, size, routing.device))
      [[likely]]
    return payload;
  return should_drop_datagrams(*link_) ? reserve_without_link(packet) : nullptr;
}

std::byte* Engine::reserve_for_group(const wire::Packet& packet, const wire::Routing& routing,
                                     std::size_t size) {
  Scratch& scratch = hold_scratch();
  Result<std::vector<std::uint32_t>> slots = network_.groups().member_slots(routing.destination);
  if (!slots) explain(slots.error());
  for (const std::uint32_t slot : slots.value_or(std::vector<std::uint32_t>())) {
    const Result<link::Link*> reached = network_.fabric().reach(slot);
    if (!reached) {
      if (reached.error().code != ECONNREFUSED) explain(reached.error());
      network_.groups().forget_members();
      continue;
    }
    link::Link* link = *reached;
    const Locked locked(link->send_lock());
    if (!link->is_open()) continue;
    if (link->has_room()) {
      scratch.targets.push_back(link);
    } else if (!should_drop_datagrams(*link)) {
      return nullptr;
    }
  }
  scratch.packet = packet;
  scratch.routing = &routing;
  scratch.size = size;
  return scratch.payload.data();
}

// An XRC request goes straight to the process that has its SRQ. PSNs order only what takes one
// link, so a change of link waits until nothing is outstanding.
bool Engine::can_route(const wire::Routing& routing, bool idle) {
  const std::uint32_t slot = link::slot_of(routing.srq_number);
  if (link_ != nullptr && link_->slot() == slot && is_peer(*link_)) return true;
  if (!idle) return false;
  release_output();
  Result<link::Link*> link = network_.fabric().reach(slot);
  // Where no process has that SRQ, the target's own will refuse it.
  if (!link) link = network_.fabric().reach(link::slot_of(connection().dest_qp));
  connect(link.value_or(nullptr));
  return true;
}

void Engine::notify_drop(const wire::Packet& notice) {
  if (arrival_link_ == nullptr) {
    if (hold_link()) link_->send_notice(notice);
    return;
  }
  release_output();
  arrival_link_->notify(notice);
}

}  // namespace verbena::soft
