// The connection with one process, which all QPs between the two share; a process also has one with
// itself. A Link belongs to a slot and outlives the processes that hold the slot in turn.
// docs/architecture.md gives the order of locks.
#pragma once

#include <array>
#include <deque>
#include <optional>
#include <vector>

#include "core/clock.h"
#include "link/backoff.h"
#include "link/doorbell.h"
#include "link/pacer.h"
#include "link/ring.h"
#include "link/store_chooser.h"

namespace verbena::link {

// Who is looking for work, which decides how hard.
enum class Reader : std::uint8_t {
  kPoller,   // The program, in a call: it skips busy links and may wait a moment for a reply.
  kThread,   // Our thread: it skips busy links.
  kSleeper,  // Anyone about to sleep, or to rely on having seen everything: it skips nothing.
};

class Link {
 public:
  Link(std::uint32_t slot, std::uint32_t own_slot, Doorbell& own_doorbell)
      : slot_(slot),
        own_slot_(own_slot),
        is_to_another_(slot != own_slot),
        own_doorbell_(own_doorbell) {}

  [[nodiscard]] std::uint32_t slot() const { return slot_; }
  // Odd while the link is open, and different for each process that it leads to.
  [[nodiscard]] std::uint32_t generation() const {
    return static_cast<std::uint32_t>(generation_.load(std::memory_order_acquire));
  }
  // One comparison serves both questions, since it is made for every message.
  [[nodiscard]] bool allows_shortcuts_in(std::uint32_t generation) const {
    return generation_.load(std::memory_order_acquire) == generation;
  }
  // For good, and under no lock.
  void forbid_shortcuts() { generation_ |= std::uint64_t{1} << 63; }
  [[nodiscard]] bool is_open() const { return generation() % 2 != 0; }

  // Takes the send lock to send a notice, unless the link has closed.
  void notify(const wire::Packet& notice);

  // --- Sending, on an open link, under send_lock(). ---
  SpinLock& send_lock() { return send_lock_; }
  // Null if there is no room. The last of the ring is kept for small packets.
  std::byte* reserve(const wire::Packet& packet, const wire::Routing* routing,
                     std::uint32_t source_qp, std::size_t size, std::uint8_t device = 0);
  [[nodiscard]] Stores stores() const { return reserved_stores_; }
  // The packet that is about to be committed, without its source.
  [[nodiscard]] wire::Arrival reserved() const;
  void set_capture(std::uint64_t identity) {
    own_->capture.store(identity, std::memory_order_relaxed);
  }
  void commit();
  // Both at once, for a whole RC request with no routing. False if there is no room.
  template <class MakePacket>
  [[nodiscard]] bool send_whole(std::size_t size, const std::byte* payload, MakePacket packet,
                                std::uint32_t source_qp, std::uint8_t device);
  // After `count` of those, in place of signal().
  void finish_requests(std::uint32_t count) {
    note_requests_sent(count);
    signal();
  }
  // Makes sure that the peer will see what was committed.
  void signal();
  [[nodiscard]] bool has_room() { return writer_.has_room(kMaxRecordSize + kSmallReserve, peer_); }
  [[nodiscard]] bool has_waiters() const { return has_waiters_.load(std::memory_order_relaxed); }
  // Has the sink's resume() called for this QP when its turn comes and there is room.
  void wait_for_room(std::uint32_t qp_number);
  // The same, for a caller that does not remember whether it is in line.
  void wait_for_room_once(std::uint32_t qp_number);
  void send_notice(const wire::Packet& notice);
  // Whether the peer has left a full ring alone for so long that datagrams should be dropped.
  static constexpr Nanoseconds kStuckAfter = 100 * kMillisecond;
  [[nodiscard]] bool is_stuck();
  // The peer's board, or null if it has not answered yet.
  [[nodiscard]] BoardEntry* board(std::uint32_t index) const;

  // --- Receiving: for a sink, within drain(). ---
  [[nodiscard]] bool can_acknowledge() { return ack_writer_.has_room(*peer_); }
  void log_ack(std::uint32_t qp_number, std::uint32_t psn) {
    ack_writer_.append(*own_, qp_number, psn);
  }
  [[nodiscard]] std::uint64_t peer_capture() const {
    return peer_->capture.load(std::memory_order_relaxed);
  }
  // Shows `visit` the record being delivered and those behind it, until it returns false.
  template <class Visit>
  void look_ahead(Visit visit) const {
    RingReader ahead = reader_;
    Record record;
    while (ahead.has_record(*peer_) && ahead.read(*peer_, slot_, record) && visit(record.arrival)) {
      ahead.advance(record.size);
    }
  }
  // Whether the record being delivered may stay at the head of the ring a little longer.
  [[nodiscard]] bool may_hold(Nanoseconds limit);
  // The same, where it is the program that must act.
  [[nodiscard]] bool may_hold_for_receive(Nanoseconds limit);
  // A reliable QP uses the link, so a flood for a slow receiver must not keep it waiting for long.
  void limit_holding() { limits_holding_.store(true, std::memory_order_relaxed); }

  // --- For Fabric, which says which locks they need. The templates are in link_receive.h. ---
  SpinLock& receive_lock() { return receive_lock_; }
  template <class Sink>
  bool drain(Sink& sink, Reader reader);
  template <class Sink>
  bool resume_waiters(Sink& sink);
  [[nodiscard]] bool is_held() const { return held_since_ != 0; }
  [[nodiscard]] bool has_idled() const { return empty_drains_ >= kIdleDrains; }
  // Asks the peer to announce its records from now on. False if some have come already.
  [[nodiscard]] bool try_unwatch();
  // Wakes the peer's thread if records lie unread while it believes that its program polls.
  void nudge();
  [[nodiscard]] bool peer_idled_on(std::uint32_t cpu);

  void open(Mapping own_segment);
  void attach(Mapping peer_segment, Mapping mailbox, Descriptor doorbell);
  void attach_to_self();
  // For Lanes, which gives each a bit. A lane is always watched.
  void become_lane(std::uint32_t bit);
  [[nodiscard]] std::uint32_t lane() const { return lane_; }
  void note_poll() {
    if (!was_polled_.load(std::memory_order_relaxed))
      was_polled_.store(true, std::memory_order_relaxed);
  }
  // Returns whether there were any.
  bool forget_polls() { return was_polled_.exchange(false, std::memory_order_relaxed); }
  // Whether Fabric has it in its list.
  std::atomic<bool>& is_listed() { return is_listed_; }
  [[nodiscard]] bool is_attached() const { return peer_ != nullptr; }
  void close();
  void forbid_holding() { may_hold_ = false; }
  // One for each side that connected, and so two if both did at once.
  std::array<Descriptor, 2>& sockets() { return sockets_; }
  void close_after_fork();

 private:
  static constexpr std::size_t kSmallPayload = 256;
  static constexpr std::size_t kSmallReserve = 8 << 10;
  static constexpr unsigned kIdleDrains = 256;
  static constexpr auto kNow = [] { return read_clock(); };

  enum class PastRing : std::uint8_t { kNothing, kRecord, kAcks };
  template <class Sink>
  PastRing look_past_ring(Sink& sink, Reader reader, bool may_wait);
  template <class Sink>
  PastRing read_log(Sink& sink);
  template <class Sink>
  std::size_t take_record(Sink& sink, Reader reader);
  template <class Sink>
  std::size_t take_any_record(Sink& sink, Reader reader);
  std::size_t pass_record(std::size_t size);
  template <class Sink>
  void take_acks(Sink& sink, AckWord last);
  template <class Sink>
  void take_logged_acks(Sink& sink, AckWord last);
  // At most: some may have come as packets.
  [[nodiscard]] std::uint32_t acks_awaited() const {
    return acks_requested_.load(std::memory_order_relaxed) - ack_reader_.consumed();
  }
  [[gnu::noinline]] bool begin_watching();
  bool note_drain(bool fruitful);
  void alert_if_unwatched();
  [[gnu::noinline]] void alert();
  [[nodiscard]] bool has_room_for(std::size_t whole_size, std::size_t payload_size) {
    return writer_.has_room(whole_size + (payload_size > kSmallPayload ? kSmallReserve : 0), peer_);
  }
  // Returns where the record starts.
  std::byte* write_header(const wire::Packet& packet, std::uint32_t source_qp, std::size_t size,
                          std::uint8_t device);
  void note_requests_sent(std::uint32_t count);
  [[nodiscard, gnu::noinline]] bool await_reply();
  void note_request(const wire::Packet& packet, Reader reader);
  void finish_drain(std::uint32_t acks_before);
  std::optional<std::uint32_t> next_waiter();
  void note_waiters();
  [[gnu::cold, gnu::noinline]] void break_off();

  // Changed under both locks; `own_` and `generation_` also by opening, under the send lock alone.
  const std::uint32_t slot_;
  const std::uint32_t own_slot_;
  const bool is_to_another_;
  std::uint32_t lane_ = 0;
  std::atomic<std::uint64_t> generation_{0};
  Segment* own_ = nullptr;
  const Segment* peer_ = nullptr;
  Doorbell& own_doorbell_;
  Doorbell* doorbell_ = &peer_doorbell_;  // Whom to ring.
  Doorbell peer_doorbell_;
  Mapping own_mapping_;
  Mapping peer_mapping_;
  std::array<Descriptor, 2> sockets_;

  alignas(kCacheLine) SpinLock send_lock_;
  RingWriter writer_;
  std::size_t reserved_ = 0;
  bool reserved_wants_ack_ = false;
  Stores reserved_stores_ = Stores::kCached;
  std::atomic<bool> has_waiters_{false};
  std::atomic<std::uint32_t> acks_requested_{0};
  std::uint64_t nudged_at_ = 0;   // One more than the peer's cursor then.
  std::uint64_t stalled_at_ = 0;  // Likewise.
  Nanoseconds stalled_since_ = 0;
  StoreChooser store_chooser_;
  std::deque<std::uint32_t> waiters_;
  std::vector<wire::Packet> notices_;  // At most one for each of the peer's QPs.

  alignas(kCacheLine) SpinLock receive_lock_;
  RingReader reader_;
  AckReader ack_reader_;
  AckWriter ack_writer_;
  Pacer pacer_;
  bool is_watching_ = false;  // Is attached and sound, and has told the peer that we poll.
  std::atomic<bool> is_listed_{false};
  std::atomic<bool> was_polled_{false};
  bool is_broken_ = false;
  bool may_hold_ = true;
  unsigned empty_drains_ = 0;
  unsigned held_drains_ = 0;
  Nanoseconds held_since_ = 0;
  Nanoseconds held_in_all_ = 0;  // Since the ring was last empty.
  std::atomic<bool> limits_holding_{false};

  // A request came, and then we sent one: that looks like a conversation. See await_reply().
  std::atomic<bool> heard_request_{false};
  std::atomic<bool> expects_reply_{false};
  // Where our next record goes, if we have sent since one came. A hint: it may even be unmapped.
  std::atomic<const std::byte*> reply_line_{nullptr};
  unsigned long_waits_ = 0;
  Backoff reply_backoff_;
};

inline std::byte* Link::write_header(const wire::Packet& packet, std::uint32_t source_qp,
                                     std::size_t size, std::uint8_t device) {
  std::byte* start = writer_.next(*own_);
  auto& header = *reinterpret_cast<RecordHeader*>(start);
  header.payload_size = static_cast<std::uint16_t>(size);
  header.source_index = static_cast<std::uint16_t>(index_of(source_qp));
  header.latest_ack = ack_writer_.latest();
  // Field by field, so that a packet that was just put together goes from registers.
  header.packet = {packet.operation,
                   packet.service,
                   packet.flags,
                   packet.mtu_shift,
                   address_of(packet.dest_qp, device),
                   packet.psn,
                   packet.immediate,
                   packet.key,
                   packet.length,
                   packet.address};
  return start;
}

inline std::byte* Link::reserve(const wire::Packet& packet, const wire::Routing* routing,
                                std::uint32_t source_qp, std::size_t size, std::uint8_t device) {
  const bool routed = routing != nullptr;
  reserved_ = record_size(routed, size);
  if (!has_room_for(reserved_, size)) return nullptr;
  std::byte* start = write_header(packet, source_qp, size, device);
  if (routed) std::memcpy(start + sizeof(RecordHeader), routing, sizeof *routing);
  reserved_wants_ack_ = packet.has(wire::kAckRequest);
  reserved_stores_ = store_chooser_.choose(size, kNow);
  return start + payload_offset(routed, size);
}

inline void Link::note_requests_sent(std::uint32_t count) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  acks_requested_.store(acks_requested_.load(kRelaxed) + count, kRelaxed);
  if (heard_request_.load(kRelaxed)) {
    heard_request_.store(false, kRelaxed);
    expects_reply_.store(true, kRelaxed);
  }
}

inline void Link::commit() {
  writer_.publish(*own_, reserved_);
  if (reserved_ <= kSmallPayload) writer_.claim_ahead(*own_, reserved_);
  if (reserved_wants_ack_) note_requests_sent(1);
}

// The packet is made last, so that its fields need not be kept meanwhile.
template <class MakePacket>
bool Link::send_whole(std::size_t size, const std::byte* payload, MakePacket packet,
                      std::uint32_t source_qp, std::uint8_t device) {
  const std::size_t whole_size = record_size(false, size);
  if (!has_room_for(whole_size, size)) [[unlikely]]
    return false;
  std::byte* start = write_header(packet(), source_qp, size, device);
  copy_bytes(start + payload_offset(false, size), payload, size);
  writer_.publish(*own_, whole_size);
  writer_.claim_ahead(*own_, whole_size);
  return true;
}

inline void Link::signal() {
  if (peer_ == nullptr) [[unlikely]]
    return;  // Attaching signals.
  reply_line_.store(writer_.next(*own_), std::memory_order_relaxed);
  store_load_fence();
  alert_if_unwatched();
}

inline void Link::alert_if_unwatched() {
  if (peer_->watched.load(std::memory_order_relaxed) == 0 || doorbell_->has_sleeper()) [[unlikely]]
    alert();
}

}  // namespace verbena::link
