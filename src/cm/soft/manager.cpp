#include "cm/soft/manager.h"

#include <endian.h>

#include <bit>

#include "cm/soft/soft_id.h"
#include "providers/soft/gateway.h"

namespace verbena::cm {
namespace {

// The port space and the address that a request asks for.
std::optional<std::pair<std::uint16_t, Address>> service_of(const wire::Gid& host,
                                                            const wire::CmMessage& request) {
  if (request.service_id >> 32 != 0) return std::nullopt;
  return std::pair(static_cast<std::uint16_t>(request.service_id >> 16),
                   Address(host, static_cast<std::uint16_t>(request.service_id)));
}

// Why a request that has found its listener is refused all the same.
struct Objection {
  std::uint16_t status;
  std::string reason;
};

std::optional<Objection> object_to(const Connection& connection, const wire::CmAddresses& named,
                                   const SoftId& listener, const soft::SoftDevice& device) {
  const Peer& peer = connection.peer();
  const wire::CmMessage& request = connection.request();
  if (named.source != peer.remote || named.destination != peer.local) {
    return Objection{wire::kRejectGid,
                     text("it says that it is from {} to {}; is there NAT?",
                          Address(named.source, 0).text(), Address(named.destination, 0).text())};
  }
  if (!listener.takes_transport_of(request)) {
    return Objection{wire::kRejectTransport, "it is for another type of QP than the listener's"};
  }
  if (peer.is_remote() && request.extended_transport != 0) {
    return Objection{wire::kRejectTransport, "XRC works only within the machine"};
  }
  const unsigned largest = peer.is_remote() ? device.mtu() : IBV_MTU_4096;
  if (connection.is_lookup() || (request.mtu >= IBV_MTU_256 && request.mtu <= largest)) return {};
  return Objection{wire::kRejectMtu, text("its path MTU is {}, but the link carries 256 to {}",
                                          128U << request.mtu, 128U << largest)};
}

// A process that has gone is heard of through peer_ended().
void explain_unsent(const Result<void>& sent) {
  if (!sent && sent.error().code != ECONNREFUSED) explain({}, sent.error());
}

}  // namespace

SoftManager::SoftManager(soft::SoftDevice& device, soft::Node::Share node, soft::Network& network)
    : device_(device),
      node_(std::move(node)),
      network_(network),
      ports_(network.fabric().directory(), network.fabric().slot()),
      exchange_(*this, network.fabric().slot(), be64toh(device.guid()), soft::random_bits()),
      random_(soft::random_bits()) {}

Result<SoftManager*> SoftManager::start(soft::SoftDevice& device) {
  soft::Node::Share node = soft::Node::share(device.config().fabric, device.attachment());
  Result<soft::Network*> network = node->join_fabric();
  if (!network) return pass_on(network);
  std::unique_ptr<SoftManager> manager(new SoftManager(device, std::move(node), **network));
  for (const net::Interface& own : device.attachment().addresses) {
    VERBENA_TRY(manager->ports_.hold_name(soft::Management::agent_topic(own.address)));
  }
  (*network)->management().attach(*manager);
  return manager.release();
}

// Once the link is open, the holder's end will be seen.
Result<std::uint32_t> SoftManager::reach_holder(std::uint16_t space, const Address& address) {
  link::Fabric& fabric = network_.fabric();
  Result<std::uint32_t> holder = ports_.holder(space, address);
  if (!holder) return holder;
  if (*holder == 0) return fabric.slot();
  Result<link::Link*> link = fabric.reach(*holder);
  if (!link && link.error().code != ECONNREFUSED) return pass_on(link);
  return link ? *holder : fabric.slot();
}

std::uint32_t SoftManager::locate(const Peer& peer, const wire::CmMessage& request) {
  const auto service = service_of(peer.remote, request);
  return service ? reach_holder(service->first, service->second).value_or(peer.slot) : peer.slot;
}

// Knuth's generator: a first PSN need only differ from a recent connection's.
std::uint32_t SoftManager::random_psn() {
  random_ = random_ * 6364136223846793005U + 1442695040888963407U;
  return static_cast<std::uint32_t>(random_ >> 40);
}

void SoftManager::say_goodbye() {
  const std::scoped_lock locked(mutex_);
  exchange_.say_goodbye();
}

void SoftManager::receive(const soft::Management::Route& route, const soft::Management::Mad& mad) {
  const std::optional<wire::CmMessage> message = wire::decode_cm(std::bit_cast<wire::CmBytes>(mad));
  if (!message) return;
  const Peer peer{route.local, route.remote, route.slot};
  const NoCancel no_cancel;
  const std::scoped_lock locked(mutex_);
  if (fault::in_use() && faults_.is_cut_off(route)) return;
  if (peer.is_remote()) {
    // When in doubt it is dropped, and the peer resends.
    const Result<std::uint32_t> slot = slot_for(peer, *message);
    if (!slot) return;
    if (*slot != 0 && *slot != network_.fabric().slot()) {
      const Result<void> passed = network_.management().forward(*slot, route, mad);
      if (passed || passed.error().code != ECONNREFUSED) return;
    }
  }
  const Exchange::Fit fit = exchange_.receive(peer, *message);
  if (fit != Exchange::Fit::kTaken && peer.is_remote()) note_stray(peer, fit);
}

// As for packets: only a wrong source is explained, since its connection may wait in vain.
void SoftManager::note_stray(const Peer& peer, Exchange::Fit fit) {
  const bool is_from_elsewhere = fit == Exchange::Fit::kWrongSource;
  if (soft::Gateway* gateway = network_.gateway()) {
    gateway->counters().add(is_from_elsewhere ? stats::NetCounter::kWrongSource
                                              : stats::NetCounter::kNoSuchQp);
  }
  if (!is_from_elsewhere) return;
  explain({},
          fail(EHOSTUNREACH,
               "did not take a connection message from {}, since its connection is with another "
               "address; does the peer have several?",
               Address(peer.remote, 0).text())
              .value());
}

Result<std::uint32_t> SoftManager::slot_for(const Peer& peer, const wire::CmMessage& message) {
  if (!wire::opens_exchange(message.kind)) return slot_in(message.remote_id);
  const auto service = service_of(peer.local, message);
  if (!service || exchange_.knows(peer, message)) return 0;
  // A repeat may be for a process that has closed its listener since it took the request.
  return ports_.holder(service->first, service->second).map([&](std::uint32_t slot) {
    return slot != 0 ? slot : ports_.last_holder(service->first, service->second);
  });
}

void SoftManager::on_timer() {
  const std::scoped_lock locked(mutex_);
  exchange_.on_timer();
  if (fault::in_use()) explain_unsent(faults_.on_timer());
}

void SoftManager::expect_loss() {
  const std::scoped_lock locked(mutex_);
  exchange_.expect_loss();
}

void SoftManager::peer_ended(std::uint32_t slot) {
  const std::scoped_lock locked(mutex_);
  exchange_.peer_ended(slot);
}

void SoftManager::port_closed(const wire::Gid& remote) {
  const std::scoped_lock locked(mutex_);
  exchange_.port_closed(remote);
}

void SoftManager::send(const Peer& peer, const wire::CmBytes& bytes) {
  const soft::Management::Route route{peer.local, peer.remote, peer.slot};
  const auto mad = std::bit_cast<soft::Management::Mad>(bytes);
  explain_unsent(fault::in_use() ? faults_.send(route, mad)
                                 : network_.management().send(route, mad));
}

bool SoftManager::admit(Connection& connection) {
  const Peer& peer = connection.peer();
  const wire::CmMessage& request = connection.request();
  const auto service = service_of(peer.local, request);
  const std::optional<wire::CmAddresses> named = wire::get_addresses(request);
  SoftId* listener = service && named ? ports_.listener(service->first, service->second) : nullptr;
  std::uint16_t status = wire::kRejectNoListener;
  if (listener != nullptr) {
    const std::optional<Objection> objection = object_to(connection, *named, *listener, device_);
    if (!objection) return listener->take_request(connection);
    // The program gets no event, and a peer that is not Verbena shows only the number.
    status = objection->status;
    explain({}, fail(ECONNREFUSED, "{} refused a connection request from {}: {}",
                     service->second.text(), Address(peer.remote, 0).text(), objection->reason)
                    .value());
  }
  connection.reject({.status = status});
  connection.release();
  return true;
}

}  // namespace verbena::cm
