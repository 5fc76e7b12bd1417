// QP 1 of the software device: the connection manager's datagrams, to and from any process of the
// fabric and any other machine.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <deque>

#include "core/clock.h"
#include "link/link.h"

namespace verbena::soft {

class Network;

class Management {
 public:
  using Mad = std::array<std::byte, 256>;

  struct Route {
    wire::Gid local{};
    wire::Gid remote{};
    std::uint32_t slot = 0;  // Of the other process; 0 if it is on another machine.
    std::uint8_t hops = 0;   // How many of this machine's processes have passed it on.
  };

  // Any thread may call it, under a link's receive lock. So it may send, but not call a verb, and
  // no verb may be called under a lock that it takes.
  class Agent {
   public:
    virtual void receive(const Route& route, const Mad& mad) = 0;
    virtual void on_timer() = 0;
    // A fault rule in another process has lost or held a datagram of ours, or one for us.
    virtual void expect_loss() = 0;
    // After all that the process had sent.
    virtual void peer_ended(std::uint32_t slot) = 0;
    // A datagram of ours met no process at that address.
    virtual void port_closed(const wire::Gid& remote) = 0;
    // The process is ending, and no kernel will tell other machines so.
    virtual void say_goodbye() = 0;
    // Round a fork, within the network's own locks. A handler of its own would run before those.
    virtual void freeze() = 0;
    virtual void thaw(bool in_child) = 0;

   protected:
    ~Agent() = default;
  };

  explicit Management(Network& network) : network_(network) {}

  // A process with an agent subscribes to this for each address that --net gave it. Only those
  // hear from other machines, and a process without an agent passes one of them what it gets.
  static std::string agent_topic(const wire::Gid& address);

  // For the rest of the network's life.
  void attach(Agent& agent) { agent_.store(&agent, std::memory_order_release); }
  [[nodiscard]] Agent* agent() const { return agent_.load(std::memory_order_acquire); }

  // Within the machine nothing is lost or reordered, and the agent hears when that process ends.
  // Fails with ECONNREFUSED if no process has the slot. A `corrupt` one fails its ICRC.
  Result<void> send(const Route& route, const Mad& mad, bool corrupt = false);
  // Has that process's agent expect loss.
  void report_loss(std::uint32_t slot);
  // Hands a datagram from another machine to the process that it is for. Fails with
  // ECONNREFUSED if that process takes none at this address.
  Result<void> forward(std::uint32_t slot, const Route& route, const Mad& mad);
  // Asks for a call of on_timer() at that time. That call forgets all later requests.
  void wake_at(Nanoseconds deadline);

  // --- For Network. Links know us as wire::kManagementQp. ---
  // False if it is no management datagram.
  bool deliver(std::uint32_t from_slot, const wire::Arrival& arrival);
  void resume();
  void on_timer();
  void peer_ended(std::uint32_t slot);

 private:
  struct Letter {
    link::Link* link;
    wire::Routing routing;
    Mad mad;
  };
  Result<void> post(std::uint32_t slot, const wire::Routing& routing, const Mad& mad);
  [[nodiscard]] bool has_agent_at(std::uint32_t slot, const wire::Gid& address) const;
  void send_letters();
  void relay(const Route& route, const Mad& mad);

  Network& network_;
  std::atomic<Agent*> agent_{nullptr};
  std::atomic<std::uint32_t> known_agent_{0};  // Its slot.
  std::atomic<Nanoseconds> next_search_{0};
  SpinLock lock_;               // For the rest; taken before a link's send lock.
  std::deque<Letter> letters_;  // That wait for room.
  Nanoseconds wake_ = kNoDeadline;
};

}  // namespace verbena::soft
