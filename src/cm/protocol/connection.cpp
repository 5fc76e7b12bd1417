#include "cm/protocol/connection.h"

#include <algorithm>

#include "cm/protocol/exchange.h"
#include "cm/protocol/refusal.h"

namespace verbena::cm {
namespace {

using wire::CmKind;
using wire::CmMessage;

// Far sooner than Linux resends, so that a loss costs little. A repeat does no harm.
constexpr Nanoseconds kFirstResend = 40 * kMillisecond;
constexpr Nanoseconds kSlowestResend = kSecond;
// For a DREQ whose answer no program waits for.
constexpr Nanoseconds kOrphanPatience = 8 * kSecond;
// What our MRA asks for, as Linux's does: 69 s.
constexpr std::uint8_t kServiceTime = 24;
// Bounds the time wait that a peer can ask for.
constexpr std::uint8_t kLongestTimeWait = 21;

}  // namespace

Connection::Connection(Exchange& exchange, std::uint32_t id, const Peer& peer,
                       const CmMessage& request, State state)
    : exchange_(exchange),
      peer_(peer),
      id_(id),
      remote_id_(state == State::kRequestReceived ? request.local_id : 0),
      state_(state),
      passive_(state == State::kRequestReceived),
      request_(request) {}

CmMessage Connection::addressed(CmKind kind, CmMessage message) const {
  message.kind = kind;
  message.transaction = kind == CmKind::kDisconnectRequest || kind == CmKind::kDisconnectReply
                            ? disconnect_transaction_
                            : request_.transaction;
  message.local_id = id_;
  message.remote_id = remote_id_;
  return message;
}

bool Connection::awaits_answer() const {
  return state_ == State::kRequestSent || state_ == State::kReplySent ||
         state_ == State::kDisconnectSent;
}

void Connection::send(const CmMessage& message) {
  last_sent_ = message;
  exchange_.send(peer_, message);
}

void Connection::send_receipt(std::uint8_t about) {
  exchange_.send(
      peer_, addressed(CmKind::kReceipt, {.about = about, .local_response_time = kServiceTime}));
}

// The peer may have told us no id yet, and then finds the connection by our GUID.
void Connection::send_timeout() {
  if (is_lookup()) return;
  send(addressed(CmKind::kReject, {.ca_guid = exchange_.guid(),
                                   .status = wire::kRejectTimeout,
                                   .about = wire::kAboutOther,
                                   .information_size = sizeof(std::uint64_t)}));
}

void Connection::enter(State state) {
  state_ = state;
  Nanoseconds deadline = kNoDeadline;
  if (state == State::kTimeWait) {
    deadline = exchange_.now() + duration_of(std::min(request_.ack_timeout, kLongestTimeWait));
  } else if (awaits_answer() && (exchange_.may_lose(peer_) || state == State::kDisconnectSent)) {
    // On this machine nothing is lost and death is seen, so a handshake waits as long as it takes.
    const Nanoseconds now = exchange_.now();
    give_up_at_ = now + kPatience;
    resend_interval_ = exchange_.may_lose(peer_) ? kFirstResend : kPatience;
    deadline = now + resend_interval_;
  }
  exchange_.reschedule(*this, deadline);
}

void Connection::tell(const News& news) {
  if (owner_ != nullptr) owner_->hear(news);
}

void Connection::start() {
  started_at_ = exchange_.now();
  request_.local_id = id_;
  request_.transaction = exchange_.next_transaction();
  enter(State::kRequestSent);
  if (doom_) return exchange_.reschedule(*this, doom_->time);
  send(request_);
}

void Connection::accept(CmMessage reply) {
  reply.service_id = request_.service_id;
  reply_ = addressed(is_lookup() ? CmKind::kLookupReply : CmKind::kReply, reply);
  has_reply_ = true;
  enter(is_lookup() ? State::kClosed : State::kReplySent);
  send(reply_);
}

void Connection::reject(CmMessage reject) {
  reject.about = passive_ ? wire::kAboutRequest : wire::kAboutReply;
  reject.service_id = request_.service_id;
  if (is_lookup()) {
    reject.status =
        reject.status == wire::kRejectNoListener ? wire::kLookupNoListener : wire::kLookupRejected;
  }
  enter(State::kClosed);
  send(addressed(is_lookup() ? CmKind::kLookupReply : CmKind::kReject, reject));
}

void Connection::establish() {
  enter(State::kEstablished);
  send(addressed(CmKind::kReadyToUse));
}

void Connection::note_traffic() {
  enter(State::kEstablished);
  tell({RDMA_CM_EVENT_ESTABLISHED});
}

void Connection::disconnect() {
  if (state_ == State::kEstablished) {
    const CmMessage& theirs = passive_ ? request_ : reply_;
    disconnect_transaction_ = exchange_.next_transaction();
    enter(State::kDisconnectSent);
    send(
        addressed(CmKind::kDisconnectRequest, {.qp_number = theirs.qp_number | theirs.xrc_target}));
  } else if (state_ == State::kDisconnectReceived) {
    enter(State::kTimeWait);
    send(addressed(CmKind::kDisconnectReply));
  }
}

void Connection::send_farewell() {
  owner_ = nullptr;
  if (state_ == State::kRequestSent) {
    send_timeout();
  } else if (state_ == State::kRequestReceived || state_ == State::kReplyReceived) {
    reject({.status = wire::kRejectByProgram});
  } else if (state_ == State::kReplySent) {
    send(
        addressed(CmKind::kReject, {.status = wire::kRejectByProgram, .about = wire::kAboutOther}));
  } else {
    disconnect();
  }
}

void Connection::release() {
  send_farewell();
  released_ = true;
  if (state_ == State::kDisconnectSent && exchange_.may_lose(peer_)) {
    give_up_at_ = std::min(give_up_at_, exchange_.now() + kOrphanPatience);
  } else {
    enter(State::kClosed);
  }
  exchange_.sweep(*this);
}

void Connection::receive(const CmMessage& message) {
  if (is_lookup() != (message.kind == CmKind::kLookupReply)) return;
  if (wire::says_no_listener(message) && waits_for_listener()) return;
  switch (message.kind) {
    case CmKind::kReply:
    case CmKind::kLookupReply:
      return receive_reply(message);
    case CmKind::kReject:
      return receive_reject(message);
    case CmKind::kDisconnectRequest:
      return receive_disconnect(message);
    case CmKind::kReadyToUse:
      if (state_ == State::kReplySent) note_traffic();
      return;
    case CmKind::kDisconnectReply:
      if (state_ == State::kDisconnectSent) finish_disconnect();
      return;
    case CmKind::kReceipt:
      // The peer has our message, and its program is slow.
      if (state_ == State::kRequestSent || state_ == State::kReplySent) {
        give_up_at_ = exchange_.now() + kPatience;
      }
      return;
    default:
      return;
  }
}

bool Connection::waits_for_listener() {
  const Nanoseconds now = exchange_.now();
  const Nanoseconds waited = now - started_at_;
  if (state_ != State::kRequestSent || waited >= kListenerGrace) return false;
  was_refused_ = true;
  exchange_.reschedule(*this,
                       now + std::min(std::max(waited, kMillisecond), kListenerGrace - waited));
  return true;
}

void Connection::receive_request_again() {
  if (state_ == State::kRequestReceived) {
    if (!is_lookup()) send_receipt(wire::kAboutRequest);
  } else if (state_ == State::kReplySent || last_sent_.kind == CmKind::kReject ||
             last_sent_.kind == CmKind::kLookupReply) {
    exchange_.send(peer_, last_sent_);
  }
}

void Connection::receive_reply(const CmMessage& reply) {
  if (passive_) return;
  if (state_ == State::kReplyReceived) return send_receipt(wire::kAboutReply);
  if (state_ != State::kRequestSent) {
    // Our RTU or REJ was lost.
    if (last_sent_.kind == CmKind::kReadyToUse || last_sent_.kind == CmKind::kReject) {
      exchange_.send(peer_, last_sent_);
    }
    return;
  }
  reply_ = reply;
  has_reply_ = true;
  remote_id_ = reply.local_id;
  enter(is_lookup() ? State::kClosed : State::kReplyReceived);
  if (reply.status != 0) {
    return tell({RDMA_CM_EVENT_UNREACHABLE, reply.status, &reply, refusal_reason(reply)});
  }
  tell({is_lookup() ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_RESPONSE, 0, &reply});
}

void Connection::receive_reject(const CmMessage& reject) {
  if (reject.status == wire::kRejectStale || state_ >= State::kEstablished) {
    return lose_peer(reject.status,
                     fail(ECONNRESET, "the peer has ended, or forgotten it").value());
  }
  enter(State::kClosed);
  tell({RDMA_CM_EVENT_REJECTED, reject.status, &reject, refusal_reason(reject)});
}

void Connection::receive_disconnect(const CmMessage& request) {
  const CmMessage& ours = passive_ ? reply_ : request_;
  if (!has_reply_ || request.qp_number != (ours.qp_number | ours.xrc_target)) return;
  // The RTU was lost or overtaken, for only an established peer disconnects.
  if (state_ == State::kReplySent) note_traffic();
  disconnect_transaction_ = request.transaction;
  if (state_ == State::kEstablished) {
    // As in Linux, the DREP waits for the program to disconnect too.
    enter(State::kDisconnectReceived);
    tell({RDMA_CM_EVENT_DISCONNECTED});
  } else if (state_ != State::kDisconnectReceived) {
    exchange_.send(peer_, addressed(CmKind::kDisconnectReply));
    if (state_ == State::kDisconnectSent) return finish_disconnect();
    lose_peer(0, fail(ECONNRESET, "the peer has disconnected already").value());
  }
}

void Connection::finish_disconnect(int status, Error reason) {
  enter(released_ ? State::kClosed : State::kTimeWait);
  tell({RDMA_CM_EVENT_DISCONNECTED, status, nullptr, std::move(reason)});
}

// The events are those that the peer's kernel would have caused, by destroying its id.
void Connection::lose_peer(std::uint16_t status, Error reason) {
  if (state_ == State::kEstablished || state_ == State::kDisconnectSent) {
    reason.voice = Voice::kNever;  // Many programs just exit.
    return finish_disconnect(0, std::move(reason));
  }
  if (state_ > State::kEstablished) return;
  if (is_lookup()) {
    status = status == wire::kRejectNoListener ? wire::kLookupNoListener : wire::kLookupRejected;
  } else if (state_ != State::kRequestSent) {
    status = state_ == State::kRequestReceived ? wire::kRejectTimeout : wire::kRejectByProgram;
  }
  enter(State::kClosed);
  const CmMessage empty{.kind = is_lookup() ? CmKind::kLookupReply : CmKind::kReject};
  tell({is_lookup() ? RDMA_CM_EVENT_UNREACHABLE : RDMA_CM_EVENT_REJECTED, status, &empty,
        std::move(reason)});
}

void Connection::on_deadline() {
  if (state_ == State::kTimeWait) {
    enter(State::kClosed);
    return tell({RDMA_CM_EVENT_TIMEWAIT_EXIT});
  }
  if (doom_) return meet_doom();
  const Nanoseconds now = exchange_.now();
  if (now >= give_up_at_) return give_up();
  // A request that was refused has not been lost.
  const bool refused = std::exchange(was_refused_, false);
  if (!refused) resend_interval_ = std::min(2 * resend_interval_, kSlowestResend);
  exchange_.reschedule(*this, exchange_.may_lose(peer_) ? now + resend_interval_ : kNoDeadline);
  if (refused && !peer_.is_remote()) peer_.slot = exchange_.locate(*this);
  exchange_.send(peer_, last_sent_);
}

void Connection::meet_doom() {
  if (doom_->status != 0) return lose_peer(doom_->status, doom_->reason);
  enter(State::kClosed);
  tell({RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT, nullptr, doom_->reason});
}

void Connection::give_up() {
  constexpr Nanoseconds kSeconds = kPatience / kSecond;
  if (state_ == State::kDisconnectSent) {
    return finish_disconnect(
        -ETIMEDOUT,
        fail(ETIMEDOUT, "the peer did not answer with rdma_disconnect in {} s", kSeconds).value());
  }
  send_timeout();
  enter(State::kClosed);
  tell({RDMA_CM_EVENT_UNREACHABLE, -ETIMEDOUT, nullptr,
        fail(ETIMEDOUT, "no answer in {} s; is the machine up, and UDP port 4791 open both ways?",
             kSeconds)
            .value()});
}

}  // namespace verbena::cm
