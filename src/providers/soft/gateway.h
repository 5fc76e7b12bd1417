// Joins this process's QPs to other machines. It exists only with --net, and trusts nothing that
// comes in.
#pragma once

#include <memory>
#include <vector>

#include "link/fabric.h"
#include "net/interfaces.h"
#include "net/port.h"
#include "stats/board.h"

namespace verbena::soft {

class Network;
class SoftCompletionQueue;

class Gateway {
 public:
  static Result<std::unique_ptr<Gateway>> open(Network& network, const net::Attachment& attachment);

  // Null unless --net gave that address.
  [[nodiscard]] net::Port* port_at(const wire::Gid& address) const;
  [[nodiscard]] std::span<const std::unique_ptr<net::Port>> ports() const { return ports_; }
  stats::NetCounters& counters() { return counters_; }

  // One turn for each active port. It stops early once `queue`, if given, has `wanted` completions.
  link::Findings poll(link::Reader reader, const SoftCompletionQueue* queue = nullptr,
                      std::uint32_t wanted = 0);
  // What another process at our address has sent us. False leaves the record for later.
  bool receive_from_sibling(link::Link& link, const wire::Arrival& arrival);
  void report_refusals();

  // A datagram costs as much to send as an ACK does, so QPs save theirs for the end of the turn. In
  // a conversation they wait for the next turn, since the program's reply can carry them. False if
  // the QP must send it now.
  [[nodiscard]] bool save_ack(std::uint32_t qp_number, bool expects_reply);

  void wait_for_copies();

 private:
  struct SavedAck {
    std::uint32_t qp_number;
    bool expects_reply;
  };
  struct Turn;

  explicit Gateway(Network& network) : network_(network) {}
  link::Findings drain(net::Port& port, const Turn& turn);
  // These three return false to leave the packet for later.
  bool take(net::Port& port, net::Incoming& incoming, const Turn& turn);
  template <class MayHold>
  bool deliver(const wire::Decoded& decoded, const wire::Routing& routing, MayHold may_hold);
  bool forward(net::Port& port, std::uint32_t slot, const wire::Routing& routing,
               std::span<const std::byte> bytes);
  void answer_probe(net::Port& port, const net::Steering::Probe& probe);
  [[gnu::cold]] void drop(stats::NetCounter counter, const Failure& why);
  void send_saved_acks(bool all);

  Network& network_;
  stats::Share statistics_;
  stats::NetCounters& counters_ = statistics_.net_counters();
  std::vector<std::unique_ptr<net::Port>> ports_;
  std::atomic<Nanoseconds> last_poll_{0};  // By the program, to within a few polls.

  SpinLock acks_lock_;  // A leaf.
  std::atomic<bool> has_acks_{false};
  std::size_t ack_count_ = 0;
  std::array<SavedAck, 32> acks_{};
};

}  // namespace verbena::soft
