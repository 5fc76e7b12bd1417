#include "net/port.h"

#include <sys/epoll.h>

namespace verbena::net {

Result<std::unique_ptr<Port>> Port::open(const link::Directory& directory, std::uint32_t slot,
                                         const wire::Gid& address, stats::NetCounters& counters) {
  Result<SharedSocket> shared = share_roce_port(directory, slot, address);
  if (!shared) return pass_on(shared);
  Result<Descriptor> reporting = open_reporting_socket(address);
  if (!reporting) return pass_on(reporting);
  return std::unique_ptr<Port>(
      new Port(directory, slot, address, std::move(*shared), std::move(*reporting), counters));
}

Port::Port(const link::Directory& directory, std::uint32_t slot, const wire::Gid& address,
           SharedSocket shared, Descriptor reporting_socket, stats::NetCounters& counters)
    : address_(address),
      shared_(std::move(shared)),
      reporting_socket_(std::move(reporting_socket)),
      steering_(shared_.socket, directory, address, slot),
      inbox_(shared_.socket, address),
      outbox_(shared_.socket, counters),
      reporting_outbox_(reporting_socket_, counters) {}

void Port::note_held() {
  if (!is_held()) held_since_ = read_clock();
}

bool Port::may_hold(Nanoseconds limit) const {
  constexpr Nanoseconds kMostInAll = 50 * kMillisecond;
  return held_in_all_ < kMostInAll && (!is_held() || read_clock() - held_since_ < limit);
}

void Port::note_taken() {
  if (is_held()) held_in_all_ += read_clock() - std::exchange(held_since_, 0);
}

Result<void> Port::wake_through(int epoll, std::uint32_t tag, std::uint32_t refusal_tag) {
  epoll_ = epoll;
  tag_ = tag;
  epoll_event errors{.events = EPOLLET, .data = {.u32 = refusal_tag}};
  if (epoll_ctl(epoll, EPOLL_CTL_ADD, reporting_socket_.get(), &errors) != 0 || !set_waking(true)) {
    return fail_errno("watch a socket");
  }
  return {};
}

// Adding a socket that has packets already makes it ready, so no wake-up is lost in between.
bool Port::set_waking(bool waking) {
  if (waking == waking_) return true;
  epoll_event packets{.events = EPOLLIN | EPOLLET, .data = {.u32 = tag_}};
  if (epoll_ctl(epoll_, waking ? EPOLL_CTL_ADD : EPOLL_CTL_DEL, shared_.socket.get(), &packets) ==
      0) {
    waking_ = waking;
  }
  return waking == waking_;
}

void Port::note_traffic() {
  if (!had_traffic_.load(std::memory_order_relaxed)) had_traffic_ = true;
  if (!is_active()) active_ = true;
}

void Port::wake_thread_for_packets() { set_waking(true); }

void Port::leave_to_polls() {
  constexpr Nanoseconds kRecent = 50 * kMillisecond;
  const Nanoseconds now = read_clock();
  if (had_traffic_.exchange(false)) last_traffic_ = now;
  if (now - last_traffic_ < kRecent) {
    const unsigned vigil = vigil_.load(std::memory_order_relaxed);
    if (vigil != 0) vigil_.store(vigil - 1, std::memory_order_relaxed);
    set_waking(vigil != 0);
  } else if (is_active() && receive_lock_.try_lock()) {
    const Adopted unlock(receive_lock_);
    if (set_waking(true) && !inbox_.has_leftovers()) active_ = false;
  }
}

void Port::close_after_fork() {
  shared_.socket.close();
  shared_.subscription.close();
  reporting_socket_.close();
}

}  // namespace verbena::net
