#include "providers/soft/network.h"

#include <sys/random.h>
#include <unistd.h>

#include "providers/soft/engine_shortcuts.h"
#include "providers/soft/gateway.h"
#include "providers/soft/soft_completion_queue.h"
#include "providers/soft/tap.h"
#include "wire/roce.h"

namespace verbena::soft {

// The fabric's sink: hands each record to the QP that it names.
class Network::Delivery {
 public:
  explicit Delivery(Network& network, const SoftCompletionQueue* queue = nullptr,
                    std::uint32_t wanted = 0)
      : network_(network), queue_(queue), wanted_(wanted) {}

  // These two stay functions of their own, which keeps their variables in registers.
  [[gnu::noinline, gnu::flatten]] bool deliver_whole(link::Link& link,
                                                     const link::WholeRecord& record) {
    const auto held = network_.queue_pairs_.hold(link::index_of(record.header.packet.dest_qp));
    return held && held->receive_whole(link, record);
  }
  [[gnu::noinline, gnu::flatten]] void deliver_ack(link::Link& link, std::uint32_t qp_index,
                                                   std::uint32_t psn) {
    if (const auto held = network_.queue_pairs_.hold(qp_index)) held->receive_ack(link, psn);
  }
  void resume(std::uint32_t qp_number) {
    if (qp_number == wire::kManagementQp) return network_.management_.resume();
    network_.queue_pairs_.visit(qp_number, [](Engine& engine) { engine.resume(); });
  }
  [[nodiscard]] bool has_enough() const { return queue_ != nullptr && queue_->size() >= wanted_; }

  bool deliver(link::Link& link, const wire::Arrival& arrival) {
    if (Tap* tap = network_.tap()) [[unlikely]]
      tap->arriving(link, arrival);
    const wire::Packet& packet = arrival.packet;
    if (packet.service != wire::Service::kRc) {
      if (packet.operation == wire::Operation::kEventNotice) {
        network_.xrc_.receive_event(link, packet);
        return true;
      }
      if (packet.operation == wire::Operation::kTermsNotice) {
        network_.queue_pairs_.visit(packet.dest_qp,
                                    [&](Engine& engine) { engine.receive_terms(packet); });
        return true;
      }
      if (packet.operation == wire::Operation::kForwarded ||
          packet.operation == wire::Operation::kSocketNotice) {
        return !network_.gateway_ || network_.gateway_->receive_from_sibling(link, arrival);
      }
      if (packet.dest_qp == wire::kManagementQp) {
        network_.management_.deliver(link.slot(), arrival);
        return true;
      }
      if (packet.service == wire::Service::kXrc && wire::is_request(packet.operation)) {
        return network_.xrc_.deliver(link, arrival);
      }
      if (packet.service == wire::Service::kUd && packet.dest_qp == wire::kMulticastQp &&
          arrival.routing != nullptr) {
        return deliver_to_group(link, arrival);
      }
    }
    return deliver_to(packet.dest_qp, link, arrival);
  }

 private:
  bool deliver_to(std::uint32_t qp_number, link::Link& link, const wire::Arrival& arrival) {
    bool taken = true;
    if (!network_.queue_pairs_.visit(qp_number, [&](Engine& engine) {
          taken = engine.receive(link, arrival);
        })) [[unlikely]] {
      refuse_delivery(link, arrival);
    }
    return taken;
  }

  [[gnu::noinline]] bool deliver_to_group(link::Link& link, wire::Arrival arrival) {
    const std::vector<std::uint32_t> members =
        network_.groups_.local_members(arrival.routing->destination);
    bool taken = true;
    for (const std::uint32_t member : members) {
      taken = deliver_to(member, link, arrival);
      if (!taken) break;
      // Once one member has it, offering the record again would repeat it.
      arrival.packet.flags |= wire::kNoRnrRetry;
    }
    return taken;
  }

  Network& network_;
  const SoftCompletionQueue* queue_;
  std::uint32_t wanted_;
};

void refuse_delivery(link::Link& link, const wire::Arrival& arrival, wire::DropCause cause,
                     std::uint32_t detail) {
  const wire::Packet& packet = arrival.packet;
  if (!wire::is_request(packet.operation) || !wire::is_reliable(packet.service)) return;
  link.notify(transport::drop_notice(arrival.source_qp, packet.psn, cause, detail));
}

std::uint64_t random_bits() {
  std::uint64_t bits = 0;
  if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) == sizeof bits) return bits;
  return (read_clock() ^ (std::uint64_t{static_cast<std::uint32_t>(getpid())} << 32)) *
         0x9e3779b97f4a7c15;
}

Network::Network(std::unique_ptr<link::Fabric> fabric, transport::KeyTable& keys)
    : fabric_(std::move(fabric)), keys_(keys), groups_(*fabric_), xrc_(*this), progress_(*this) {}

Result<std::unique_ptr<Network>> Network::start(const std::string& fabric,
                                                const net::Attachment& attachment,
                                                transport::KeyTable& keys) {
  const auto random = [] { return static_cast<std::uint32_t>(random_bits() >> 32); };
  Result<std::unique_ptr<link::Fabric>> joined = link::Fabric::join(fabric, random());
  if (!joined) return pass_on(joined);
  std::unique_ptr<Network> network(new Network(std::move(*joined), keys));
  VERBENA_TRY(network->queue_pairs_.open(network->fabric_->slot(), random()));
  VERBENA_TRY(network->shared_queues_.open(network->fabric_->slot(), random()));
  VERBENA_TRY(network->timers_.open());
  Result<Mapping> responses =
      Mapping::anonymous(link::kIndexCount * sizeof(transport::ResponseMemory));
  if (!responses) return pass_on(responses);
  network->responses_ = std::move(*responses);
  network->tap_ = Tap::open();
  if (!attachment.addresses.empty()) {
    Result<std::unique_ptr<Gateway>> gateway = Gateway::open(*network, attachment);
    if (!gateway) return pass_on(gateway);
    network->gateway_ = std::move(*gateway);
  }
  network->faults_.start(fabric);
  VERBENA_TRY(network->progress_.start());
  return network;
}

Network::~Network() { progress_.stop(); }

std::span<const std::unique_ptr<net::Port>> Network::ports() const {
  if (!gateway_) return {};
  return gateway_->ports();
}

Result<Network::QpReservation> Network::reserve_qp_number() {
  const link::Mailbox& mailbox = fabric_->doorbell().mailbox();
  return queue_pairs_.reserve("QP", [&](std::uint32_t index) {
    return xrc_.has_targets() && XrcRecord::is_open(mailbox.board[index]);
  });
}

void Network::wait_for_copies() {
  fabric_->wait_for_copies();
  if (gateway_) gateway_->wait_for_copies();
  scratch_.lock.wait_for_holder();
  keys_.local_copy_lock().wait_for_holder();
}

link::Findings Network::poll(link::Reader reader) {
  Delivery delivery(*this);
  const link::Findings near = fabric_->poll(delivery, reader, fabric_->lanes().all());
  if (!gateway_) return near;
  const link::Findings far = gateway_->poll(reader);
  return {near.worked || far.worked, near.held || far.held};
}

[[gnu::flatten]] bool Network::poll_for(const SoftCompletionQueue& queue, std::uint32_t wanted,
                                        bool visits) {
  Delivery delivery(*this, &queue, wanted);
  link::LaneSet lanes = queue.lanes();
  if (visits) [[unlikely]]
    lanes |= fabric_->lanes().neglected(~lanes);
  const bool worked = fabric_->poll(delivery, link::Reader::kPoller, lanes).worked;
  return (gateway_ && poll_ports_for(queue, wanted)) || worked;
}

bool Network::poll_ports_for(const SoftCompletionQueue& queue, std::uint32_t wanted) {
  return gateway_->poll(link::Reader::kPoller, &queue, wanted).worked;
}

bool Network::tend_sockets() {
  const std::scoped_lock locked(socket_mutex_);
  return fabric_->tend_sockets([&](link::Link& link) { end_link(link); });
}

// What the peer sent before it went still counts, its last ACKs above all.
void Network::end_link(link::Link& link) {
  {
    const Locked locked(link.receive_lock());
    link.forbid_holding();
    Delivery delivery(*this);
    for (int turn = 0; turn < 4 && link.drain(delivery, link::Reader::kSleeper); ++turn) {
    }
  }
  fabric_->close(link);
  queue_pairs_.visit_all([](Engine& engine) { engine.check_peer(); });
  management_.peer_ended(link.slot());
  for (const auto& port : ports()) port->steering().note_ended(link.slot());
}

void Network::run_timers() {
  if (gateway_) gateway_->poll(link::Reader::kSleeper);  // The answer may be waiting.
  for (const std::uint32_t owner : timers_.take_due()) {
    if (owner == Timers::kManagement) {
      management_.on_timer();
    } else if (owner == Timers::kFaults) {
      faults_.on_timer();
    } else {
      queue_pairs_.visit(owner, [](Engine& engine) { engine.on_timer(); });
    }
  }
}

// It takes no lock, since the caller may be a signal handler that has interrupted a holder.
void Network::take_leave() {
  if (!gateway_) return;
  is_leaving_ = true;
  fabric_->doorbell().wake_thread();
  for (const Nanoseconds start = read_clock(); is_leaving_ && read_clock() - start < kSecond / 4;) {
    const timespec pause = to_timespec(50 * kMicrosecond);
    nanosleep(&pause, nullptr);
  }
}

void Network::leave_if_asked() {
  if (!is_leaving_) return;
  gateway_->poll(link::Reader::kThread);
  if (Management::Agent* agent = management_.agent()) agent->say_goodbye();
  is_leaving_ = false;
}

void Network::freeze_sockets() {
  socket_mutex_.lock();
  fabric_->connect_lock().lock();
  frozen_agent_ = management_.agent();
  if (frozen_agent_ != nullptr) frozen_agent_->freeze();
}

void Network::thaw_sockets(bool in_child) {
  if (frozen_agent_ != nullptr) frozen_agent_->thaw(in_child);
  fabric_->connect_lock().unlock();
  socket_mutex_.unlock();
}

void Network::close_after_fork() {
  fabric_->close_after_fork();
  timers_.close_after_fork();
  groups_.close_after_fork();
  faults_.control().close();
  progress_.close_after_fork();
  if (tap_) tap_->capture().close_after_fork();
  for (const auto& port : ports()) port->close_after_fork();
}

}  // namespace verbena::soft
