// Serving XRC targets. A sender takes each request straight to the process that has its SRQ, so a
// target has a responder, its guest, in each such process; its XrcRecord keeps them in step.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "core/queue_pair.h"
#include "providers/soft/xrc_record.h"

namespace verbena::soft {

class Engine;
class Network;

class XrcGuests {
 public:
  explicit XrcGuests(Network& network);
  ~XrcGuests();
  XrcGuests(const XrcGuests&) = delete;
  XrcGuests& operator=(const XrcGuests&) = delete;

  // False leaves the record for later.
  bool deliver(link::Link& link, const wire::Arrival& arrival);
  void receive_event(const link::Link& link, const wire::Packet& notice);

  // This process's handles on targets, each of which gets the target's events.
  void add_handle(QueuePair& handle);
  void remove_handle(QueuePair& handle);
  [[nodiscard]] bool has_targets() const { return has_targets_; }

  // A domain's name, shared by this process's handles on that domain.
  Result<std::shared_ptr<Descriptor>> hold_name(const std::string& topic);

 private:
  struct Guest {
    std::unique_ptr<Engine> engine;
    std::uint32_t life = 0;
  };

  Engine* guest_for(std::uint32_t target, const XrcRecord::View& view);
  void dismiss(Guest& guest);
  void dismiss_stale_guests();
  static void send_event(link::Link& link, std::uint32_t target, std::uint32_t event);

  Network& network_;
  std::atomic<bool> has_targets_{false};
  SpinLock guests_lock_;  // Taken after a link's receive lock, and before a QP's.
  std::map<std::uint32_t, Guest> guests_;
  std::size_t sweep_at_ = 0;
  SpinLock handles_lock_;  // Only an event queue's is taken under it.
  std::multimap<std::uint32_t, QueuePair*> handles_;
  std::map<std::string, std::weak_ptr<Descriptor>> names_;
};

}  // namespace verbena::soft
