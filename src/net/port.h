// One address's RoCE port, and who looks for its packets. Looking costs a system call and being
// woken costs many, so the program's polls look only while traffic is recent, and the thread is
// woken only while they do not.
#pragma once

#include <atomic>
#include <memory>

#include "core/clock.h"
#include "net/inbox.h"
#include "net/outbox.h"
#include "net/sockets.h"
#include "net/steering.h"

namespace verbena::net {

class Port {
 public:
  static Result<std::unique_ptr<Port>> open(const link::Directory& directory, std::uint32_t slot,
                                            const wire::Gid& address, stats::NetCounters& counters);

  [[nodiscard]] const wire::Gid& address() const { return address_; }
  Outbox& outbox() { return outbox_; }
  // For management datagrams: next_refusal() tells of those that met no RoCE port.
  Outbox& reporting_outbox() { return reporting_outbox_; }
  std::optional<wire::Gid> next_refusal() { return take_refusal(reporting_socket_); }
  // For a datagram's GRH, or a capture.
  void keep_ip_headers() const { report_ip_headers(shared_.socket, address_); }
  Steering& steering() { return steering_; }

  // --- Receiving, under receive_lock(). ---
  SpinLock& receive_lock() { return receive_lock_; }
  Inbox& inbox() { return inbox_; }
  // The first packet waits for a receive. It may not for long, nor may a backlog of such packets.
  void note_held();
  [[nodiscard]] bool is_held() const { return held_since_ != 0; }
  [[nodiscard]] bool may_hold(Nanoseconds limit) const;
  void note_taken();
  unsigned count_poll() { return polls_++; }
  void note_empty() { held_in_all_ = 0; }

  // --- Who looks. ---
  // Packets make `tag` ready in the thread's epoll set, and refusals `refusal_tag`.
  Result<void> wake_through(int epoll, std::uint32_t tag, std::uint32_t refusal_tag);
  // If not, the thread will be woken for a packet, and no other need look.
  [[nodiscard]] bool is_active() const { return active_.load(std::memory_order_acquire); }
  void note_traffic();
  // The program has polled lately, but it left a request to the thread that it could have served.
  void note_neglect() { vigil_.store(kVigil, std::memory_order_relaxed); }
  // The caller keeps these two from running at once.
  void wake_thread_for_packets();
  void leave_to_polls();

  void close_after_fork();

 private:
  static constexpr unsigned kVigil = 256;

  Port(const link::Directory& directory, std::uint32_t slot, const wire::Gid& address,
       SharedSocket shared, Descriptor reporting_socket, stats::NetCounters& counters);
  bool set_waking(bool waking);

  wire::Gid address_;
  SharedSocket shared_;
  Descriptor reporting_socket_;
  Steering steering_;

  int epoll_ = -1;
  std::uint32_t tag_ = 0;
  bool waking_ = false;
  Nanoseconds last_traffic_ = 0;  // As the thread last noticed.
  // Hints, which publish nothing. `active_` falls only once packets wake the thread again.
  std::atomic<bool> had_traffic_{false};
  std::atomic<bool> active_{false};
  std::atomic<unsigned> vigil_{0};  // Turns for which the thread is woken even so.

  SpinLock receive_lock_;
  unsigned polls_ = 0;
  Nanoseconds held_since_ = 0;
  Nanoseconds held_in_all_ = 0;  // Since the socket was last empty.
  Inbox inbox_;
  Outbox outbox_;
  Outbox reporting_outbox_;
};

}  // namespace verbena::net
