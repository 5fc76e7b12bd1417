// This process's place in a fabric: its slot, its links, and which of them are worth polling.
//
// A Sink takes what arrives:
//   bool deliver_whole(Link&, const WholeRecord&)  a shortcut; false if it is still for deliver()
//   bool deliver(Link&, const wire::Arrival&)   false leaves the record for later
//   void deliver_ack(Link&, qp_index, psn)
//   void resume(qp_number)                      there is room again
//   bool has_enough()                           a poll need drain no further
#pragma once

#include <algorithm>
#include <bit>
#include <memory>

#include "link/lanes.h"
#include "link/link_list.h"
#include "link/link_receive.h"
#include "link/rendezvous.h"

namespace verbena::link {

struct Findings {
  bool worked = false;
  bool held = false;  // A record waits for a receive, and nothing will ring for it.
};

class Fabric {
 public:
  static Result<std::unique_ptr<Fabric>> join(const std::string& name, std::uint32_t random);
  ~Fabric();
  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;

  [[nodiscard]] std::uint32_t slot() const { return slot_; }
  [[nodiscard]] const Directory& directory() const { return directory_; }
  Doorbell& doorbell() { return doorbell_; }

  // The open link with a slot's process. It never waits: records can be sent before the peer has
  // answered. Fails with ECONNREFUSED if no process has the slot. No send lock may be held.
  Result<Link*> reach(std::uint32_t slot) {
    Link* link = links_[slot].load(std::memory_order_acquire);
    if (link != nullptr && link->is_open()) [[likely]]
      return link;
    return connect(slot);
  }
  // The link for two connected QPs of this process; see Lanes.
  Result<Link*> reach_within(std::uint32_t own_qp, std::uint32_t other_qp, LaneSet preferred);
  Lanes& lanes() { return lanes_; }
  template <class Visit>
  void for_each_link(Visit visit) {
    known_.for_each(visit);
  }
  template <class Visit>
  void for_each_link_and_lane(Visit visit) {
    known_.for_each(visit);
    lanes_.for_each(lanes_.all(), visit);
  }

  // One turn for each link that has had news lately, and for these lanes.
  template <class Sink>
  Findings poll(Sink& sink, Reader reader, LaneSet lanes);
  void nudge_peers();
  // Tells peers that this process polls on `cpu`, and returns whether one of them does too.
  bool polls_beside_peer(std::uint32_t cpu);
  // Returns once every copy to or from a link that had begun has ended.
  void wait_for_copies();

  // --- For the progress thread. ---
  // Readable when a socket needs tend_sockets().
  [[nodiscard]] int socket_events() const { return epoll_.get(); }
  // Greets new peers. Calls `ended` for each link whose peer has gone; it should drain the link and
  // then close() it. Returns false if it must be called again later, for want of a descriptor.
  template <class Ended>
  bool tend_sockets(Ended ended);
  void close(Link& link);

  // Held across fork: a child that kept a half-made connection would hide the parent's death.
  SpinLock& connect_lock() { return connect_lock_; }
  // In a forked child: lets go of all that would keep the parent alive in others' eyes.
  void close_after_fork();

 private:
  // The epoll tag of a link's socket is its slot; all other sockets have this one.
  static constexpr std::uint32_t kNoSlot = 0;

  explicit Fabric(const std::string& name) : directory_(name) {}
  Result<void> start(std::uint32_t random);
  Link& link_for(std::uint32_t slot);
  Result<Link*> connect(std::uint32_t slot);
  Result<void> open(Link& link, int socket);
  Result<void> keep_socket(Link& link, Descriptor socket);
  Result<void> watch_socket(int socket, std::uint32_t tag);
  [[gnu::noinline]] void absorb_announcements();
  [[gnu::noinline]] void unwatch(Link& link);

  std::vector<std::uint32_t> ready_tags();
  bool accept_newcomers();
  std::optional<std::pair<Descriptor, Greeting>> next_greeted_newcomer();
  void welcome(Descriptor socket, Greeting greeting);
  static bool is_alive(Link& link);
  static bool is_successor(Link& link, const Descriptor& newcomer);

  Directory directory_;
  std::uint32_t slot_ = 0;
  Descriptor listener_;
  Descriptor epoll_;
  Descriptor mailbox_file_;
  Doorbell doorbell_;
  std::vector<Descriptor> newcomers_;  // Accepted, but yet to say who they are.
  SpinLock connect_lock_;
  SpinLock watch_lock_;  // For changing the next two.
  LinkList<Link> watched_;
  LinkList<Link> known_;
  Lanes lanes_;
  std::array<std::atomic<Link*>, kSlotCount> links_{};
};

template <class Sink>
Findings Fabric::poll(Sink& sink, Reader reader, LaneSet lanes) {
  // A sleeper takes the lock regardless: another thread may be in the middle of absorbing.
  if (reader == Reader::kSleeper ||
      doorbell_.mailbox().announced_words.load(std::memory_order_relaxed) != 0) [[unlikely]] {
    absorb_announcements();
  }
  Findings findings;
  // Returns whether the link has been idle for long.
  const auto serve = [&](Link& link, auto is_due) {
    bool has_idled = false;
    if (reader == Reader::kSleeper) link.receive_lock().lock();
    if (reader == Reader::kSleeper || link.receive_lock().try_lock()) [[likely]] {
      const Adopted unlock(link.receive_lock());
      if (!is_due()) [[unlikely]]
        return false;
      if (link.drain(sink, reader)) {
        findings.worked = true;
      } else {
        has_idled = link.has_idled();
      }
      findings.held |= link.is_held();
    }
    if (link.has_waiters()) [[unlikely]]
      findings.worked |= link.resume_waiters(sink);
    return has_idled;
  };
  watched_.for_each([&](Link& link) {
    // Another thread may have unwatched it since we read the list. Draining would then tell the
    // peer to stop announcing its records, and nobody would ever look for them.
    const bool has_idled = serve(link, [&] { return link.is_listed().load(); });
    if (has_idled && (watched_.size() > 1 || lanes != 0)) [[unlikely]]
      unwatch(link);
  });
  lanes_.for_each(lanes, [&](Link& lane) {
    if (reader == Reader::kPoller) lane.note_poll();
    serve(lane, [] { return true; });
  });
  return findings;
}

template <class Ended>
bool Fabric::tend_sockets(Ended ended) {
  std::vector<std::uint32_t> dead;
  for (const std::uint32_t tag : ready_tags()) {
    if (tag != kNoSlot && std::ranges::count(dead, tag) == 0 && !is_alive(link_for(tag)))
      dead.push_back(tag);
  }
  // Newcomers before the dead: if both sides connected at once, the greeting that leads to a dead
  // peer's last records is on the socket that it made.
  const bool accepted_all = accept_newcomers();
  while (auto newcomer = next_greeted_newcomer()) {
    Link& link = link_for(newcomer->second.slot);
    if (is_successor(link, newcomer->first)) {
      ended(link);
      std::erase(dead, link.slot());
    }
    welcome(std::move(newcomer->first), std::move(newcomer->second));
  }
  for (const std::uint32_t slot : dead) ended(link_for(slot));
  return accepted_all;
}

}  // namespace verbena::link
