#include "cm/protocol/exchange.h"

#include <new>

namespace verbena::cm {
namespace {

using State = Connection::State;
using wire::CmKind;
using wire::CmMessage;

constexpr std::size_t kAnswersKept = 512;

// Only our own kind needs probing: when any other program dies, its kernel says so.
bool is_verbena(std::uint64_t guid) { return guid >> 40 == 0x00'56'42; }

}  // namespace

// An odd stride visits every serial number before it repeats one.
Exchange::Exchange(Host& host, std::uint32_t slot, std::uint64_t guid, std::uint64_t random)
    : host_(host),
      slot_(slot),
      guid_(guid),
      serial_(static_cast<std::uint32_t>(random)),
      stride_(static_cast<std::uint32_t>(random >> 32) | 1),
      transaction_(random) {}

Connection& Exchange::add(const Peer& peer, const CmMessage& request, State state) {
  // With every serial number taken, this fails as it would for want of memory.
  if (connections_.size() == 1U << kSerialBits) throw std::bad_alloc();
  for (;;) {
    serial_ = (serial_ + stride_) % (1U << kSerialBits);
    const std::uint32_t id = (slot_ << kSerialBits) | serial_;
    const auto [entry, is_new] = connections_.try_emplace(id, *this, id, peer, request, state);
    if (is_new) return entry->second;
  }
}

Connection& Exchange::open(const Peer& peer, const CmMessage& request, Connection::Owner& owner,
                           std::optional<Connection::Doom> doom) {
  Connection& connection = add(peer, request, State::kRequestSent);
  if (doom) connection.doom_ = std::make_unique<Connection::Doom>(std::move(*doom));
  connection.start();
  connection.set_owner(owner);
  return connection;
}

void Exchange::send(const Peer& peer, const CmMessage& message) {
  host_.send(peer, wire::encode_cm(message));
}

bool Exchange::knows(const Peer& peer, const CmMessage& request) const {
  const RequestKey key{peer, request.local_id};
  const auto answer = answers_.find(key);
  return passive_ids_.contains(key) ||
         (answer != answers_.end() && answer->second.transaction == request.transaction);
}

Exchange::Fit Exchange::receive(const Peer& peer, const CmMessage& message) {
  if (wire::opens_exchange(message.kind)) {
    receive_request(peer, message);
    return Fit::kTaken;
  }
  Connection* connection = addressee(peer, message);
  if (connection == nullptr) return answer_stray(peer, message);
  if (wire::is_probe(message)) {
    return connection->state_ >= State::kTimeWait ? answer_stray(peer, message) : Fit::kTaken;
  }
  const ProcessKey process{peer.remote, slot_in(connection->remote_id_)};
  const bool was_open = connection->state_ < State::kTimeWait;
  connection->receive(message);
  sweep(*connection);
  if (was_open && message.kind == CmKind::kReject && message.status == wire::kRejectStale) {
    // The whole process may have gone. Two probes for each answer soon find all that it had.
    if (const auto watch = watches_.find(process); watch != watches_.end()) {
      probe(watch->second);
      probe(watch->second);
    }
  }
  return Fit::kTaken;
}

void Exchange::receive_request(const Peer& peer, const CmMessage& request) {
  const RequestKey key{peer, request.local_id};
  if (const auto known = passive_ids_.find(key); known != passive_ids_.end()) {
    return connections_.at(known->second).receive_request_again();
  }
  if (knows(peer, request)) return send(peer, answers_.at(key));
  Connection& connection = add(peer, request, State::kRequestReceived);
  passive_ids_.emplace(key, connection.id_);
  update_watch(connection);
  if (host_.admit(connection)) return;
  connection.enter(State::kClosed);
  passive_ids_.erase(key);
  forget(connection.id_);
}

Connection* Exchange::addressee(const Peer& peer, const CmMessage& message) {
  std::uint32_t id = message.remote_id;
  if (id == 0 && message.kind == CmKind::kReject) {
    // From a requester that gave up before it learnt our id.
    const auto known = passive_ids_.find({peer, message.local_id});
    if (known != passive_ids_.end()) id = known->second;
  }
  const auto found = connections_.find(id);
  if (found == connections_.end()) return nullptr;
  Connection& connection = found->second;
  const bool is_theirs = connection.remote_id_ == 0 || connection.remote_id_ == message.local_id;
  return connection.peer_ == peer && is_theirs ? &connection : nullptr;
}

Exchange::Fit Exchange::answer_stray(const Peer& peer, const CmMessage& message) {
  const std::optional<CmMessage> answer = wire::answer_from_nobody(message);
  if (answer) send(peer, *answer);
  const auto named = connections_.find(message.remote_id);
  if (named != connections_.end() && named->second.peer_.remote != peer.remote) {
    return Fit::kWrongSource;
  }
  return answer ? Fit::kTaken : Fit::kStray;
}

void Exchange::sweep(Connection& connection) {
  if (!connection.released_ || connection.state_ != State::kClosed) return;
  if (connection.passive_) {
    const RequestKey key{connection.peer_, connection.remote_id_};
    passive_ids_.erase(key);
    const CmMessage& last = connection.last_sent_;
    const bool answered = last.kind == CmKind::kReject || last.kind == CmKind::kLookupReply;
    if (may_lose(connection.peer_) && (answered || !connection.is_lookup()) &&
        !wire::says_no_listener(last)) {
      remember_answer(
          key,
          answered ? last : connection.addressed(CmKind::kReject, {.status = wire::kRejectStale}));
    }
  }
  forget(connection.id_);
}

void Exchange::remember_answer(const RequestKey& key, const CmMessage& answer) {
  if (answers_.insert_or_assign(key, answer).second) answer_order_.push_back(key);
  if (answer_order_.size() > kAnswersKept) {
    answers_.erase(answer_order_.front());
    answer_order_.pop_front();
  }
}

void Exchange::reschedule(Connection& connection, Nanoseconds deadline) {
  deadlines_.erase({connection.deadline_, connection.id_});
  connection.deadline_ = deadline;
  if (deadline != kNoDeadline) deadlines_.emplace(deadline, connection.id_);
  wake_by(deadline);
  update_watch(connection);
}

// A timer that is no longer needed is left to expire, which saves system calls.
void Exchange::wake_by(Nanoseconds deadline) {
  if (deadline >= wake_time_) return;
  wake_time_ = deadline;
  host_.wake_at(deadline);
}

void Exchange::on_timer() {
  const Nanoseconds time = now();
  wake_time_ = 0;  // Asks for nothing until all that is due has run.
  const auto wake_again = [&] {
    wake_time_ = kNoDeadline;
    wake_by(std::min(next_probe_, deadlines_.empty() ? kNoDeadline : deadlines_.begin()->first));
  };
  try {
    while (!deadlines_.empty() && deadlines_.begin()->first <= time) {
      Connection& connection = connections_.at(deadlines_.begin()->second);
      connection.on_deadline();
      sweep(connection);
    }
    if (next_probe_ <= time) {
      next_probe_ = watches_.empty() ? kNoDeadline : time + kProbeInterval;
      for (auto& [process, watch] : watches_) probe(watch);
    }
  } catch (const std::bad_alloc&) {
    wake_again();
    throw;
  }
  wake_again();
}

// A connection that awaits an answer resends, and needs no probe.
void Exchange::update_watch(const Connection& connection) {
  const CmMessage& theirs = connection.passive_ ? connection.request_ : connection.reply_;
  if (!connection.peer_.is_remote() || !is_verbena(theirs.ca_guid)) return;
  const ProcessKey process{connection.peer_.remote, slot_in(connection.remote_id_)};
  if (connection.state_ <= State::kEstablished && !connection.awaits_answer()) {
    watches_[process].ids.insert(connection.id_);
    if (next_probe_ == kNoDeadline) next_probe_ = now() + kProbeInterval;
    wake_by(next_probe_);
  } else if (const auto watch = watches_.find(process); watch != watches_.end()) {
    watch->second.ids.erase(connection.id_);
    if (watch->second.ids.empty()) watches_.erase(watch);
  }
}

void Exchange::probe(Watch& watch) {
  const auto next = watch.ids.upper_bound(watch.last_probed);
  watch.last_probed = next != watch.ids.end() ? *next : *watch.ids.begin();
  connections_.at(watch.last_probed).send_receipt(wire::kAboutOther);
}

void Exchange::lose_peers(auto is_lost, std::uint16_t status, const Error& reason) {
  for (auto next = connections_.begin(); next != connections_.end();) {
    Connection& connection = (next++)->second;
    if (!is_lost(connection)) continue;
    connection.lose_peer(status, reason);
    sweep(connection);
  }
}

void Exchange::peer_ended(std::uint32_t slot) {
  lose_peers([&](const Connection& each) { return each.peer_.slot == slot; },
             wire::kRejectByProgram, fail(ECONNRESET, "the peer's process has ended").value());
}

void Exchange::port_closed(const wire::Gid& remote) {
  lose_peers(
      [&](Connection& each) {
        return each.peer_.is_remote() && each.peer_.remote == remote && !each.waits_for_listener();
      },
      wire::kRejectNoListener,
      fail(ECONNREFUSED, "no process there has the RoCE port; does the peer run, with --net?")
          .value());
}

void Exchange::expect_loss() {
  if (std::exchange(expects_loss_, true)) return;
  for (auto& [id, connection] : connections_) {
    if (connection.awaits_answer() && !connection.peer_.is_remote() && !connection.doom_)
      connection.enter(connection.state_);
  }
}

void Exchange::say_goodbye() {
  for (auto& [id, connection] : connections_) {
    if (connection.peer_.is_remote()) connection.send_farewell();
  }
}

}  // namespace verbena::cm
