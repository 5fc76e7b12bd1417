// Link: draining the peer's ring and log into a sink, which fabric.h describes.
#pragma once

#include "link/link.h"

namespace verbena::link {

inline void Link::note_request(const wire::Packet& packet, Reader reader) {
  if (!packet.has(wire::kAckRequest)) return;
  heard_request_.store(is_to_another_, std::memory_order_relaxed);
  constexpr unsigned kLongWaits = 4;
  if (reader != Reader::kPoller && packet.operation == wire::Operation::kWrite)
    long_waits_ = kLongWaits;
}

template <class Sink>
void Link::take_acks(Sink& sink, AckWord last) {
  if (!ack_reader_.is_next(last)) [[unlikely]]
    return take_logged_acks(sink, last);
  ack_reader_.pass_next(*own_);
  sink.deliver_ack(*this, last.qp_index(), last.psn());
}

template <class Sink>
[[gnu::noinline]] void Link::take_logged_acks(Sink& sink, AckWord last) {
  ack_reader_.take_until(last, *own_, *peer_,
                         [&](AckWord ack) { sink.deliver_ack(*this, ack.qp_index(), ack.psn()); });
}

// The ring is empty.
template <class Sink>
auto Link::look_past_ring(Sink& sink, Reader reader, bool may_wait) -> PastRing {
  held_in_all_ = 0;
  if (heard_request_.load(std::memory_order_relaxed)) {
    pacer_.note_caught_up(kNow);
  } else {
    pacer_.reset();
  }
  if (reader == Reader::kPoller) {
    // Reading the log takes its line from the peer, so a poller does that only with cause.
    if (acks_awaited() == 0) return PastRing::kNothing;
    if (may_wait && expects_reply_.load(std::memory_order_relaxed) && await_reply()) {
      return PastRing::kRecord;
    }
  }
  return read_log(sink);
}

template <class Sink>
[[gnu::noinline]] auto Link::read_log(Sink& sink) -> PastRing {
  const AckWord newest = ack_reader_.newest(*peer_);
  if (!ack_reader_.is_new(newest)) return PastRing::kNothing;
  if (reader_.has_record(*peer_)) return PastRing::kRecord;  // It may be older than those ACKs.
  take_acks(sink, newest);
  return PastRing::kAcks;
}

// These two return the size of the record, or 0 if it stays in the ring.
template <class Sink>
std::size_t Link::take_record(Sink& sink, Reader reader) {
  // The peer polls the line that our answer will take, and fetching it can overlap all our work.
  if (const std::byte* line = reply_line_.load(std::memory_order_relaxed)) {
    prefetch_for_writing(line);
    reply_line_.store(nullptr, std::memory_order_relaxed);
  }
  const WholeRecord record = reader_.read_whole(*peer_);
  if (ack_reader_.is_new(record.header.latest_ack)) take_acks(sink, record.header.latest_ack);
  if (record.size() > kMaxPayload || is_held() || !sink.deliver_whole(*this, record)) [[unlikely]] {
    return take_any_record(sink, reader);
  }
  note_request(record.header.packet, reader);
  pacer_.note_found(1);
  return pass_record(record_size(false, record.size()));
}

template <class Sink>
[[gnu::noinline]] std::size_t Link::take_any_record(Sink& sink, Reader reader) {
  Record record;
  if (!reader_.read(*peer_, slot_, record)) [[unlikely]] {
    break_off();
    return 0;
  }
  if (!sink.deliver(*this, record.arrival)) [[unlikely]]
    return 0;
  if (is_held()) [[unlikely]]
    held_in_all_ += read_clock() - std::exchange(held_since_, 0);
  note_request(record.arrival.packet, reader);
  return pass_record(record.size);
}

inline std::size_t Link::pass_record(std::size_t size) {
  reader_.advance(size);
  if (size > kSmallReserve) reader_.release(*own_);
  return size;
}

// Under the receive lock. Returns whether it found anything.
template <class Sink>
bool Link::drain(Sink& sink, Reader reader) {
  if (!is_watching_ && !begin_watching()) [[unlikely]]
    return false;
  if (reader != Reader::kSleeper && heard_request_.load(std::memory_order_relaxed) &&
      pacer_.is_resting(kNow)) {
    return false;
  }
  const std::uint32_t acks_before = ack_writer_.written();
  constexpr std::size_t kTurn = kRingSize / 2;
  std::size_t taken = 0;
  PastRing past = PastRing::kRecord;
  do {
    if (!reader_.has_record(*peer_)) past = look_past_ring(sink, reader, taken == 0);
    if (past != PastRing::kRecord) break;
    const std::size_t size = take_record(sink, reader);
    if (size == 0) [[unlikely]]
      break;
    taken += size;
  } while (!sink.has_enough() && taken < kTurn);
  if (taken == 0) return note_drain(past == PastRing::kAcks);
  finish_drain(acks_before);
  return note_drain(true);
}

inline bool Link::note_drain(bool fruitful) {
  empty_drains_ = fruitful ? 0 : empty_drains_ + 1;
  return fruitful;
}

inline void Link::finish_drain(std::uint32_t acks_before) {
  reader_.release(*own_);
  store_load_fence();
  if (ack_writer_.written() != acks_before ||
      peer_->wants_room.load(std::memory_order_relaxed) != 0) {
    alert_if_unwatched();
  }
}

// Under no lock. Gives each QP that waits for room one turn, while there is room.
template <class Sink>
[[gnu::noinline]] bool Link::resume_waiters(Sink& sink) {
  constexpr int kMostTurns = 64;
  int turns = 0;
  for (std::optional<std::uint32_t> first; turns < kMostTurns; ++turns) {
    const std::optional<std::uint32_t> waiter = next_waiter();
    if (!waiter) break;
    sink.resume(*waiter);
    if (waiter == first) return true;
    if (!first) first = waiter;
  }
  return turns != 0;
}

}  // namespace verbena::link
