// The software device's connection manager: joins the protocol to QP 1 and to the ports.
#pragma once

#include <mutex>

#include "cm/protocol/exchange.h"
#include "cm/soft/cm_faults.h"
#include "cm/soft/ports.h"
#include "providers/soft/network.h"
#include "providers/soft/node.h"
#include "providers/soft/soft_device.h"

namespace verbena::cm {

// A service id is the port space and the port (IBA annex A11).
constexpr std::uint64_t service_id(std::uint16_t space, std::uint16_t port) {
  return (std::uint64_t{space} << 16) | port;
}

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): it is final.
class SoftManager final : soft::Management::Agent, Exchange::Host {
 public:
  // It lasts as long as the process, and keeps the network running.
  static Result<SoftManager*> start(soft::SoftDevice& device);

  [[nodiscard]] soft::SoftDevice& device() const { return device_; }
  [[nodiscard]] soft::Network& network() const { return network_; }

  // For the ports, the exchange and every SoftId. It is taken under a link's receive lock, so no
  // verb may be called under it. Recursive, since running out of memory frees a request's new id on
  // the spot.
  std::recursive_mutex& mutex() { return mutex_; }
  Ports& ports() { return ports_; }
  Exchange& exchange() { return exchange_; }
  CmFaults& faults() { return faults_; }
  // The slot to ask for a port of this machine. If no process has it, ours refuses the request.
  Result<std::uint32_t> reach_holder(std::uint16_t space, const Address& address);
  std::uint32_t random_psn();

 private:
  SoftManager(soft::SoftDevice& device, soft::Node::Share node, soft::Network& network);

  void receive(const soft::Management::Route& route, const soft::Management::Mad& mad) override;
  void on_timer() override;
  void expect_loss() override;
  void peer_ended(std::uint32_t slot) override;
  void port_closed(const wire::Gid& remote) override;
  void say_goodbye() override;
  void freeze() override { Ports::freeze(); }
  void thaw(bool in_child) override { ports_.thaw(in_child); }
  // The process that a message from another machine is for, or 0 if that is not known.
  Result<std::uint32_t> slot_for(const Peer& peer, const wire::CmMessage& message);
  void note_stray(const Peer& peer, Exchange::Fit fit);

  Nanoseconds now() override { return read_clock(); }
  void send(const Peer& peer, const wire::CmBytes& bytes) override;
  void wake_at(Nanoseconds deadline) override { network_.management().wake_at(deadline); }
  std::uint32_t locate(const Peer& peer, const wire::CmMessage& request) override;
  bool admit(Connection& connection) override;

  soft::SoftDevice& device_;
  soft::Node::Share node_;
  soft::Network& network_;
  std::recursive_mutex mutex_;
  Ports ports_;
  Exchange exchange_;
  CmFaults faults_{device_.name, network_.management(), exchange_};
  std::uint64_t random_;
};

}  // namespace verbena::cm
