// Joins this process's QPs to the fabric. It starts with the first QP, and there is one at most.
#pragma once

#include <array>
#include <mutex>
#include <vector>

#include "link/fabric.h"
#include "net/interfaces.h"
#include "providers/soft/device_faults.h"
#include "providers/soft/management.h"
#include "providers/soft/multicast.h"
#include "providers/soft/number_table.h"
#include "providers/soft/progress.h"
#include "providers/soft/timers.h"
#include "providers/soft/xrc_guests.h"
#include "transport/key_table.h"
#include "transport/response_memory.h"

namespace verbena::net {
class Port;
}  // namespace verbena::net

namespace verbena::soft {

class Engine;
class Gateway;
class SoftSharedReceiveQueue;
class Tap;

// Where a packet is built when it goes to no link, or to several.
struct Scratch {
  SpinLock lock;
  std::vector<link::Link*> targets;
  wire::Packet packet;
  const wire::Routing* routing = nullptr;
  std::size_t size = 0;
  std::array<std::byte, link::kMaxPayload> payload;
};

class Network {
 public:
  static Result<std::unique_ptr<Network>> start(const std::string& fabric,
                                                const net::Attachment& attachment,
                                                transport::KeyTable& keys);
  ~Network();
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  link::Fabric& fabric() { return *fabric_; }
  transport::KeyTable& keys() { return keys_; }
  NumberTable<Engine>& queue_pairs() { return queue_pairs_; }
  NumberTable<SoftSharedReceiveQueue>& shared_queues() { return shared_queues_; }
  Timers& timers() { return timers_; }
  Progress& progress() { return progress_; }
  Groups& groups() { return groups_; }
  XrcGuests& xrc() { return xrc_; }
  Management& management() { return management_; }
  FaultService& faults() { return faults_; }
  // Null without --net.
  Gateway* gateway() { return gateway_.get(); }
  // The gateway's, or none.
  [[nodiscard]] std::span<const std::unique_ptr<net::Port>> ports() const;
  Scratch& scratch() { return scratch_; }
  // Under that QP's lock. It costs nothing until it is touched.
  transport::ResponseMemory& responses_of(std::uint32_t qp_number) {
    return responses_.as<transport::ResponseMemory>()[link::index_of(qp_number)];
  }
  // Null without --pcap.
  [[nodiscard]] Tap* tap() const { return kIsBare ? nullptr : tap_.get(); }

  using QpReservation = NumberTable<Engine>::Reservation;
  Result<QpReservation> reserve_qp_number();
  // Returns once no copy that began before the call can still touch the program's memory.
  void wait_for_copies();

  // One turn for each active link and port. The second stops early once `queue` has `wanted`
  // completions.
  link::Findings poll(link::Reader reader);
  [[gnu::noinline]] bool poll_for(const SoftCompletionQueue& queue, std::uint32_t wanted,
                                  bool visits);
  // For the thread. False if the sockets must be tried again later.
  bool tend_sockets();
  void run_timers();

  // At exit: gives the thread a moment to send other machines the ACKs and farewells that they are
  // owed, which it does in leave_if_asked().
  void take_leave();
  void leave_if_asked();

  // Round a fork, so that the child knows of every socket that it must close.
  void freeze_sockets();
  void thaw_sockets(bool in_child);
  // The child then leaves the object alone for good: its links are the parent's.
  void close_after_fork();

 private:
  class Delivery;
  Network(std::unique_ptr<link::Fabric> fabric, transport::KeyTable& keys);
  [[gnu::noinline]] bool poll_ports_for(const SoftCompletionQueue& queue, std::uint32_t wanted);
  void end_link(link::Link& link);

  std::unique_ptr<link::Fabric> fabric_;
  transport::KeyTable& keys_;
  std::unique_ptr<Tap> tap_;
  Mapping responses_;
  NumberTable<Engine> queue_pairs_;
  NumberTable<SoftSharedReceiveQueue> shared_queues_;
  Timers timers_;
  Groups groups_;
  XrcGuests xrc_;
  Management management_{*this};
  FaultService faults_{*this};
  Scratch scratch_;
  std::unique_ptr<Gateway> gateway_;
  std::atomic<bool> is_leaving_{false};
  std::mutex socket_mutex_;
  Management::Agent* frozen_agent_ = nullptr;
  Progress progress_;
};

// Tells the sender of a reliable request that it reached no responder.
void refuse_delivery(link::Link& link, const wire::Arrival& arrival,
                     wire::DropCause cause = wire::DropCause::kNoSuchQp, std::uint32_t detail = 0);

std::uint64_t random_bits();

}  // namespace verbena::soft
