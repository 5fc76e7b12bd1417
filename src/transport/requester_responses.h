// Requester: acknowledgements, responses, timeouts and retries (IBA 9.7.5 to 9.7.7).
#pragma once

#include "transport/requester.h"
#include "transport/scatter_list.h"

namespace verbena::transport {

template <class H>
void Requester<H>::receive(const wire::Arrival& arrival) {
  if (!is_running() || !wire::is_reliable(connection_.service)) return;
  const wire::Packet& packet = arrival.packet;
  const auto syndrome = static_cast<std::uint8_t>(packet.immediate);
  switch (packet.operation) {
    case wire::Operation::kAcknowledge:
      if ((syndrome & wire::kSyndromeType) == 0) return receive_ack(packet.psn);
      return receive_nak(unwrap(packet.psn), syndrome);
    case wire::Operation::kReadResponse:
    case wire::Operation::kAtomicResponse:
      return receive_response(arrival);
    case wire::Operation::kDropNotice:
      return receive_drop_notice(packet);
    default:
      return;
  }
}

template <class H>
void Requester<H>::receive_ack(std::uint32_t psn) {
  const std::uint64_t last = unwrap(psn);
  if (is_running() && is_outstanding(last)) acknowledge_before(last + 1);
}

// Any response acknowledges all that came before it. If that skips a read or an atomic, its
// response was lost: this then asks again and returns false.
template <class H>
bool Requester<H>::acknowledge_before(std::uint64_t end) {
  const std::uint64_t before = at_.acked;
  while (at_.acked < end && is_running()) {
    const SendEntry& entry = queue_.at(at_.done);
    if (wire::needs_response(entry.operation)) break;
    const std::uint64_t entry_end = entry.first_psn + psn_count(entry);
    at_.acked = std::min(end, entry_end);
    if (at_.acked == entry_end) complete_oldest(IBV_WC_SUCCESS);
  }
  if (!is_running()) [[unlikely]]
    return false;
  if (at_.acked != before) note_progress(at_.acked - before);
  if (at_.acked >= end) [[likely]]
    return true;
  recover();
  return false;
}

template <class H>
void Requester<H>::note_progress(std::uint64_t count) {
  at_.forget_trouble();
  // A retry in progress may have been overtaken by the answers to the first try.
  const auto lead = static_cast<std::int32_t>(at_.next - at_.done);
  if (lead < 0 || (lead == 0 && !is_idle() && next_psn_of(queue_.at(at_.next)) < at_.acked))
      [[unlikely]] {
    go_back();
  }
  at_.deadline = kNoDeadline;
  if (host_.is_lossless() ? at_.acked < at_.dropped : at_.acked < at_.sent) start_timeout();
  if (Congestion* congestion = host_.congestion()) {
    congestion->note_progress(count, at_.acked, at_.sent, host_.now());
    if (at_.acked < at_.sent) start_probe_timer(*congestion);
  }
}

template <class H>
void Requester<H>::receive_nak(std::uint64_t psn, std::uint8_t syndrome) {
  if (!is_outstanding(psn) || !acknowledge_before(psn)) return;
  if (syndrome == wire::kNakSequence) return recover();
  if ((syndrome & wire::kSyndromeType) != wire::kRnrNak) {
    const NakMeaning meaning = interpret_nak(syndrome, queue_.at(at_.done), connection_.dest_qp);
    return fail_oldest(meaning.status, meaning.why);
  }

  if (at_.rnr_waiting) return;
  ++host_.record().traffic.rnr_naks;
  host_.record().meet(stats::Obstacle::kNoReceive);
  constexpr std::uint8_t kForEver = 7;
  if (connection_.rnr_retry != kForEver && at_.rnr_retries++ == connection_.rnr_retry) {
    return fail_oldest(IBV_WC_RNR_RETRY_EXC_ERR,
                       fail(ENOBUFS,
                            "qp {:#x} had no receive posted, with rnr_retry {}; post receives "
                            "earlier, or raise rnr_retry (7 is for ever)",
                            connection_.dest_qp, connection_.rnr_retry));
  }
  go_back();
  if (Congestion* congestion = host_.congestion()) congestion->note_going_back();
  at_.retries = 0;
  at_.rnr_waiting = at_.rnr_refused = true;
  at_.deadline = host_.now() + rnr_delay(syndrome & 0x1f);
  host_.wake_at(at_.deadline);
}

template <class H>
void Requester<H>::receive_response(const wire::Arrival& arrival) {
  const unsigned shift = connection_.mtu_shift;
  std::span<const std::byte> payload = arrival.payload;
  std::uint64_t psn = unwrap(arrival.packet.psn);
  // Under a window a packet is one PSN. A longer one could pass what has been asked for.
  if (host_.congestion() != nullptr && payload.size() > 1U << shift) [[unlikely]] {
    if (!is_outstanding(psn) || !acknowledge_before(psn)) return;
    return fail_oldest(IBV_WC_BAD_RESP_ERR,
                       fail(EPROTO,
                            "qp {:#x} sent {} bytes in one packet, but path_mtu is {}; both ends "
                            "must use the same",
                            connection_.dest_qp, payload.size(), 1U << shift));
  }
  if (const std::uint64_t seen = at_.acked - psn; seen < wire::psn_count(payload.size(), shift)) {
    payload = payload.subspan(seen << shift);
    psn = at_.acked;
  }
  if (!is_outstanding(psn) || !acknowledge_before(psn)) return;

  SendEntry& entry = queue_.at(at_.done);
  const wire::Operation asked = entry.operation;
  const std::size_t offset = (psn - entry.first_psn) << shift;
  const std::size_t due = entry.opcode().data == DataUse::kScatter ? entry.length - offset : 0;
  const bool ends = payload.size() == due;
  const bool is_part =
      !payload.empty() && payload.size() < due && payload.size() % (1U << shift) == 0;
  if (!wire::needs_response(asked) || !(ends || is_part) ||
      wire::is_atomic(asked) != (arrival.packet.operation == wire::Operation::kAtomicResponse))
      [[unlikely]] {
    return fail_oldest(IBV_WC_BAD_RESP_ERR,
                       fail(EPROTO, "qp {:#x} sent a response of {} bytes that does not fit it",
                            connection_.dest_qp, payload.size()));
  }
  ScatterList list(host_.keys(), connection_.domain, queue_.scatter_list(entry));
  if (!list.scatter(offset, payload)) [[unlikely]] {
    return fail_oldest(IBV_WC_LOC_PROT_ERR, list.refusal());
  }
  const std::uint32_t count = wire::psn_count(payload.size(), shift);
  at_.acked += count;
  if (at_.asked != 0 && (ends || (at_.acked - entry.first_psn) % Congestion::kReadPart == 0)) {
    --at_.asked;
  }
  if (ends) {
    --at_.awaiting_response;
    complete_oldest(IBV_WC_SUCCESS);
  }
  note_progress(count);
}

template <class H>
void Requester<H>::receive_drop_notice(const wire::Packet& packet) {
  if (is_idle() || at_.rnr_waiting) return;
  // A dropped read goes by its first PSN, which an earlier try may have answered by now.
  const std::uint64_t oldest = queue_.at(at_.done).first_psn;
  if (unwrap(packet.psn) - oldest >= at_.sent - oldest) return;
  const auto cause = static_cast<wire::DropCause>(packet.immediate);
  // What followed a refused request is dropped too, and the news can outlast the RNR wait.
  if (at_.rnr_refused && cause == wire::DropCause::kWrongPsn && unwrap(packet.key) == at_.acked)
    return;
  host_.record().meet(stats::Obstacle::kDropped, cause, packet.key);
  at_.drop_cause = cause;
  at_.drop_detail = packet.key;
  // Not just this PSN: a read spans many, and a late answer to an earlier try may cover only one.
  at_.dropped = at_.sent;
  if (at_.deadline == kNoDeadline) start_timeout();
}

template <class H>
void Requester<H>::start_timeout() {
  if (connection_.timeout == 0) return;
  const std::uint8_t shortest = host_.congestion() != nullptr ? Congestion::kShortestTimeout : 0;
  at_.deadline = host_.now() + ack_timeout(std::max(connection_.timeout, shortest));
  host_.wake_at(at_.deadline);
}

// With no retries allowed, a loss is meant to be an error.
template <class H>
void Requester<H>::start_probe_timer(Congestion& congestion) {
  if (connection_.retry_count == 0) return;
  congestion.await_answer(host_.now());
  host_.wake_at(congestion.probe_time());
}

template <class H>
void Requester<H>::probe_if_due(Congestion& congestion) {
  if (congestion.probe_time() == kNoDeadline) return;
  if (host_.now() < congestion.probe_time()) return host_.wake_at(congestion.probe_time());
  congestion.note_probe();
  ++host_.record().traffic.retries;
  host_.record().meet(stats::Obstacle::kTimeout);
  go_back();
}

template <class H>
void Requester<H>::on_timer() {
  if (!is_running()) return;
  if (Congestion* congestion = host_.congestion()) probe_if_due(*congestion);
  if (at_.deadline == kNoDeadline) return;
  if (host_.now() < at_.deadline) return host_.wake_at(at_.deadline);
  at_.deadline = kNoDeadline;
  at_.recovering = false;
  if (!std::exchange(at_.rnr_waiting, false) && !is_idle()) retry();
}

template <class H>
void Requester<H>::recover() {
  if (at_.rnr_waiting || std::exchange(at_.recovering, true)) return;
  at_.deadline = kNoDeadline;
  if (Congestion* congestion = host_.congestion()) congestion->note_loss(host_.now());
  retry();
}

template <class H>
void Requester<H>::retry() {
  if (at_.retries++ == connection_.retry_count) {
    return fail_oldest(IBV_WC_RETRY_EXC_ERR, explain_exhausted_retries(connection_, at_));
  }
  ++host_.record().traffic.retries;
  host_.record().meet(stats::Obstacle::kTimeout);
  go_back();
}

template <class H>
void Requester<H>::go_back() {
  at_.next = at_.done;
  at_.dropped = 0;
  at_.asked = 0;
  at_.offset = is_idle() ? 0
                         : static_cast<std::uint32_t>(at_.acked - queue_.at(at_.done).first_psn)
                               << connection_.mtu_shift;
}

template <class H>
void Requester<H>::give_up(const Error& why) {
  if (is_running() && !is_idle() && wire::is_reliable(connection_.service)) {
    fail_oldest(IBV_WC_RETRY_EXC_ERR, Failure(why));
  }
}

}  // namespace verbena::transport
