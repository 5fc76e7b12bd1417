#include "providers/soft/xrc_guests.h"

#include "providers/soft/engine.h"
#include "providers/soft/limits.h"

namespace verbena::soft {

XrcGuests::XrcGuests(Network& network) : network_(network) {}
XrcGuests::~XrcGuests() = default;

bool XrcGuests::deliver(link::Link& link, const wire::Arrival& arrival) {
  const wire::Packet& packet = arrival.packet;
  const std::uint32_t target = packet.dest_qp;
  link::Fabric& fabric = network_.fabric();
  XrcRecord::View view;
  bool advanced = false;
  const Result<void> found = XrcRecord::visit(fabric, target, [&](XrcRecord& record) {
    view = record.view();
    // Before the answer, on which the sender may turn to another process at once.
    advanced = packet.psn == view.expected_psn && arrival.source_qp == view.connection.dest_qp;
    if (!advanced) return;
    const bool reads = packet.operation == wire::Operation::kRead;
    record.set_expected_psn(
        view.life, packet.psn + wire::psn_count(reads ? packet.length : arrival.payload.size(),
                                                view.connection.mtu_shift));
  });
  if (!found && found.error().code == EINPROGRESS && link.may_hold(kSecond)) return false;

  const Locked guests(guests_lock_);
  Engine* guest = found && view.domain != 0 ? guest_for(target, view) : nullptr;
  if (guest == nullptr) {
    refuse_delivery(link, arrival);
    return true;
  }
  const Locked locked(network_.queue_pairs().lock_of(guest->number()));
  auto& responder = guest->endpoint().responder();
  const bool failed_before = guest->connection().state == IBV_QPS_ERR;
  guest->connection() = view.connection;
  guest->connection().qp_number = target;
  if (arrival.source_qp == view.connection.dest_qp) guest->connect(&link);
  if (failed_before) guest->connection().state = IBV_QPS_ERR;
  responder.start(view.expected_psn);
  guest->record().type = IBV_QPT_XRC_RECV;
  guest->endpoint().publish_state();
  const bool taken = guest->receive(link, arrival);

  const bool failed =
      guest->connection().state == IBV_QPS_ERR && view.connection.state != IBV_QPS_ERR;
  if (failed || (advanced && responder.expected_psn() == view.expected_psn)) {
    (void)XrcRecord::visit(fabric, target, [&](XrcRecord& record) {
      record.set_expected_psn(view.life, view.expected_psn);
      if (failed) record.set_failed(view.life);
    });
  }
  if (const std::optional<ibv_event_type> event = guest->take_event()) {
    if (Result<link::Link*> creator = fabric.reach(link::slot_of(target)))
      send_event(**creator, target, *event);
  }
  return taken;
}

Engine* XrcGuests::guest_for(std::uint32_t target, const XrcRecord::View& view) {
  if (const auto found = guests_.find(target); found != guests_.end()) {
    if (found->second.life == view.life) return found->second.engine.get();
    dismiss(found->second);
    guests_.erase(found);
  }
  if (guests_.size() >= sweep_at_) dismiss_stale_guests();
  Result<Network::QpReservation> reserved = network_.reserve_qp_number();
  if (!reserved) {
    explain({Kind::kQueuePair, target}, reserved.error());
    return nullptr;
  }
  Guest& guest =
      guests_[target] = {std::make_unique<Engine>(network_, reserved->number(),
                                                  Engine::Ties{.xrc_domain = view.domain}),
                         view.life};
  guest.engine->endpoint().responder().set_max_receive_sge(kMaxScatterEntries);
  reserved->publish(guest.engine.get());
  return guest.engine.get();
}

void XrcGuests::dismiss(Guest& guest) {
  const std::uint32_t number = guest.engine->number();
  network_.queue_pairs().visit(number, [](Engine& engine) { engine.enter(IBV_QPS_RESET); });
  network_.queue_pairs().release(number);
}

// Nothing tells a guest that its target has gone, so they are checked whenever they have doubled.
void XrcGuests::dismiss_stale_guests() {
  for (auto entry = guests_.begin(); entry != guests_.end();) {
    bool current = false;
    (void)XrcRecord::visit(network_.fabric(), entry->first, [&](XrcRecord& record) {
      current = record.life() == entry->second.life;
    });
    if (!current) dismiss(entry->second);
    entry = current ? std::next(entry) : guests_.erase(entry);
  }
  sweep_at_ = guests_.size() + std::clamp<std::size_t>(guests_.size(), 16, 256);
}

void XrcGuests::send_event(link::Link& link, std::uint32_t target, std::uint32_t event) {
  link.notify({.operation = wire::Operation::kEventNotice,
               .service = wire::Service::kXrc,
               .dest_qp = target,
               .immediate = event});
}

// A guest tells the creator, which has a link with every process that has opened the target.
void XrcGuests::receive_event(const link::Link& link, const wire::Packet& notice) {
  const std::uint32_t event = notice.immediate;
  if (event < IBV_EVENT_QP_FATAL || event > IBV_EVENT_COMM_EST) return;
  link::Fabric& fabric = network_.fabric();
  if (link::slot_of(notice.dest_qp) == fabric.slot()) {
    fabric.for_each_link([&](link::Link& other) {
      if (other.slot() != fabric.slot()) send_event(other, notice.dest_qp, event);
    });
  } else if (link::slot_of(notice.dest_qp) != link.slot()) {
    return;
  }
  const Locked locked(handles_lock_);
  for (auto [at, end] = handles_.equal_range(notice.dest_qp); at != end; ++at) {
    QueuePair& handle = *at->second;
    context_of(handle).raise(handle, {{.qp = &handle.qp_base}, static_cast<ibv_event_type>(event)});
  }
}

void XrcGuests::add_handle(QueuePair& handle) {
  has_targets_ = true;
  const Locked locked(handles_lock_);
  handles_.emplace(handle.subject().number, &handle);
}

void XrcGuests::remove_handle(QueuePair& handle) {
  const Locked locked(handles_lock_);
  auto [at, end] = handles_.equal_range(handle.subject().number);
  handles_.erase(std::find_if(at, end, [&](const auto& entry) { return entry.second == &handle; }));
}

Result<std::shared_ptr<Descriptor>> XrcGuests::hold_name(const std::string& topic) {
  const Locked locked(handles_lock_);
  std::erase_if(names_, [](const auto& entry) { return entry.second.expired(); });
  if (std::shared_ptr<Descriptor> held = names_[topic].lock()) return held;
  link::Fabric& fabric = network_.fabric();
  return fabric.directory().subscribe(topic, fabric.slot()).map([&](Descriptor name) {
    auto held = std::make_shared<Descriptor>(std::move(name));
    names_[topic] = held;
    return held;
  });
}

}  // namespace verbena::soft
