#include "link/link.h"

#include <sys/socket.h>

#include <algorithm>

#include "core/explain.h"

namespace verbena::link {

void Link::note_waiters() {
  const bool any = !waiters_.empty() || !notices_.empty();
  if (any == has_waiters()) return;
  has_waiters_ = any;
  own_->wants_room.store(any ? 1 : 0, std::memory_order_relaxed);
  if (!any) return;
  // The peer signals when it next consumes, which it may have done for the last time already.
  store_load_fence();
  if (lane_ == 0) own_doorbell_.announce(slot_);
  if (has_room()) own_doorbell_.ring_if_asleep();
}

void Link::wait_for_room(std::uint32_t qp_number) {
  waiters_.push_back(qp_number);
  note_waiters();
}

void Link::wait_for_room_once(std::uint32_t qp_number) {
  if (std::ranges::find(waiters_, qp_number) == waiters_.end()) wait_for_room(qp_number);
}

wire::Arrival Link::reserved() const {
  const std::byte* start = writer_.next(*own_);
  const auto& header = *reinterpret_cast<const RecordHeader*>(start);
  const bool routed = wire::has_routing(header.packet);
  wire::Arrival packet{
      .packet = header.packet,
      .routing = routed ? reinterpret_cast<const wire::Routing*>(&header + 1) : nullptr,
      .payload = {start + payload_offset(routed, header.payload_size), header.payload_size}};
  packet.packet.dest_qp &= wire::kQpNumberMask;
  return packet;
}

void Link::send_notice(const wire::Packet& notice) {
  if (reserve(notice, nullptr, 0, 0) != nullptr) {
    commit();
    signal();
    return;
  }
  std::erase_if(notices_, [&](const wire::Packet& older) {
    return older.dest_qp == notice.dest_qp && older.operation == notice.operation;
  });
  notices_.push_back(notice);
  note_waiters();
}

void Link::notify(const wire::Packet& notice) {
  const Locked locked(send_lock_);
  if (is_open()) send_notice(notice);
}

std::optional<std::uint32_t> Link::next_waiter() {
  const Locked locked(send_lock_);
  if (!has_waiters() || !has_room()) return std::nullopt;
  if (!notices_.empty()) {
    for (; !notices_.empty() && reserve(notices_.back(), nullptr, 0, 0) != nullptr;
         notices_.pop_back()) {
      commit();
    }
    signal();
  }
  std::optional<std::uint32_t> waiter;
  if (!waiters_.empty()) {
    waiter = waiters_.front();
    waiters_.pop_front();
  }
  note_waiters();
  return waiter;
}

bool Link::is_stuck() {
  const std::uint64_t cursor = 1 + (peer_ != nullptr ? peer_->consumed.load() : 0);
  const Nanoseconds now = read_clock();
  if (std::exchange(stalled_at_, cursor) != cursor) stalled_since_ = now;
  return now - stalled_since_ >= kStuckAfter;
}

BoardEntry* Link::board(std::uint32_t index) const {
  return peer_ != nullptr ? &doorbell_->mailbox().board[index] : nullptr;
}

bool Link::may_hold(Nanoseconds limit) {
  const Nanoseconds now = read_clock();
  if (held_since_ == 0) {
    held_since_ = now;
    held_drains_ = 0;
  }
  return may_hold_ && now - held_since_ < limit;
}

bool Link::may_hold_for_receive(Nanoseconds limit) {
  // A program that has polled this often without posting a receive is not about to.
  constexpr unsigned kMostDrains = 512;
  constexpr Nanoseconds kMostInAll = 50 * kMillisecond;
  if (limits_holding_.load(std::memory_order_relaxed))
    limit = std::min(limit, kMostInAll - held_in_all_);
  return may_hold(limit) && ++held_drains_ < kMostDrains;
}

// In a conversation the peer's next request brings our ACK with it, sooner than the log would. It
// matters most to a program that spins on memory for that request: kept here, it places the write
// itself, where otherwise our thread must be woken to.
bool Link::await_reply() {
  constexpr Nanoseconds kShortWait = kMicrosecond;
  constexpr Nanoseconds kLongWait = 30 * kMicrosecond;
  constexpr int kLooksPerReading = 256;
  expects_reply_.store(false, std::memory_order_relaxed);
  if (!reply_backoff_.should_try()) return false;

  Nanoseconds start = 0;
  for (bool waits_long = false;;) {
    for (int look = 0; look < kLooksPerReading; ++look) {
      if (!reader_.has_record(*peer_)) continue;
      reply_backoff_.record(true);
      return true;
    }
    const Nanoseconds now = read_clock();
    if (start == 0) start = now;
    if (now - start < (waits_long ? kLongWait : kShortWait)) continue;
    if (waits_long || long_waits_ == 0) break;
    --long_waits_;
    waits_long = true;
    nudge();
  }
  reply_backoff_.record(false);
  return false;
}

void Link::nudge() {
  if (!send_lock_.try_lock()) return;
  const Adopted unlock(send_lock_);
  if (peer_ == nullptr || !is_to_another_) return;
  const std::uint64_t cursor = peer_->consumed.load(std::memory_order_relaxed);
  if (cursor == writer_.written() || doorbell_->has_sleeper()) return;
  if (std::exchange(nudged_at_, cursor + 1) != cursor + 1) doorbell_->wake_thread();
}

bool Link::peer_idled_on(std::uint32_t cpu) {
  if (!is_to_another_ || !send_lock_.try_lock()) return false;
  const Adopted unlock(send_lock_);
  return peer_ != nullptr &&
         doorbell_->mailbox().idle_cpu.load(std::memory_order_relaxed) == cpu + 1;
}

void Link::alert() {
  if (peer_->watched.load(std::memory_order_relaxed) == 0) doorbell_->announce(own_slot_);
  doorbell_->ring_if_asleep();
}

bool Link::begin_watching() {
  if (peer_ == nullptr || is_broken_) {
    empty_drains_ = kIdleDrains;
    return false;
  }
  is_watching_ = true;
  own_->watched.store(1, std::memory_order_relaxed);
  return true;
}

bool Link::try_unwatch() {
  empty_drains_ = 0;
  if (peer_ == nullptr || is_broken_) return true;
  is_watching_ = false;
  own_->watched.store(0, std::memory_order_relaxed);
  store_load_fence();
  return !has_waiters() && !reader_.has_record(*peer_) &&
         !ack_reader_.is_new(ack_reader_.newest(*peer_));
}

void Link::break_off() {
  explain({},
          fail(EPROTO, "the process in slot {} wrote a malformed record, so the link with it ends",
               slot_)
              .value());
  is_broken_ = true;
  is_watching_ = false;
  for (const Descriptor& socket : sockets_) {
    if (socket) shutdown(socket.get(), SHUT_RDWR);
  }
}

void Link::open(Mapping own_segment) {
  own_mapping_ = std::move(own_segment);
  own_ = own_mapping_.as<Segment>();
  ++generation_;
}

void Link::attach(Mapping peer_segment, Mapping mailbox, Descriptor doorbell) {
  peer_mapping_ = std::move(peer_segment);
  peer_ = peer_mapping_.as<Segment>();
  peer_doorbell_.connect(std::move(mailbox), std::move(doorbell));
  own_doorbell_.announce(slot_);
  if (writer_.written() != 0) signal();
}

void Link::attach_to_self() {
  peer_ = own_;
  doorbell_ = &own_doorbell_;
}

void Link::become_lane(std::uint32_t bit) {
  attach_to_self();
  lane_ = bit;
  begin_watching();
}

void Link::close() {
  ++generation_;
  own_ = nullptr;
  peer_ = nullptr;
  own_mapping_ = {};
  peer_mapping_ = {};
  peer_doorbell_.disconnect();
  sockets_ = {};
  writer_ = {};
  reader_ = {};
  ack_reader_ = {};
  ack_writer_.reset();
  pacer_.reset();
  acks_requested_ = 0;
  nudged_at_ = stalled_at_ = 0;
  held_since_ = held_in_all_ = 0;
  limits_holding_ = false;
  is_watching_ = is_broken_ = has_waiters_ = false;
  may_hold_ = true;
  notices_.clear();
  waiters_.clear();
}

void Link::close_after_fork() {
  for (Descriptor& socket : sockets_) socket.close();
  peer_doorbell_.close_after_fork();
}

}  // namespace verbena::link
