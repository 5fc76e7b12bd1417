#include "bnxt_re/engine.h"

#include <vector>

namespace verbena::model::broadcom {
namespace {

// A receive's flags and statuses.
constexpr std::uint16_t kImmediate = 0x2, kInvalidated = 0x4, kWritten = 0x8, kOverIpv4 = 0x20;
constexpr std::uint8_t kTooLong = 2, kUnprotected = 3, kInvalidRequest = 6;

constexpr std::size_t kRouteHeaderBytes = 40;
constexpr std::uint32_t kDatagramMtu = 4096;

bool has_receive(const QueuePair& pair) { return pair.receives.consumed != pair.receives.produced; }

// Takes the next receive.
void complete_receive(QueuePair& pair, Completion completion) {
  completion.words[1] = pair.tag;
  completion.last_word |=
      Request(pair.receives.at(pair.receives.consumed++, Request::kBytes)).word(8);
  pair.receive_cq->write(completion);
}

void complete_sends(QueuePair& pair, std::uint8_t status) {
  pair.owes_send_completion = false;
  pair.send_cq->write({.type = Completion::kSent,
                       .status = status,
                       .words = {pair.tag, pair.sends.consumed % pair.sends.depth}});
}

Completion arrival(Completion::Type type, const Request& request, std::uint64_t length) {
  std::uint16_t flags = 0;
  if (request.type() == Request::kSendImmediate) flags = kImmediate;
  if (request.type() == Request::kWriteImmediate) flags = kImmediate | kWritten;
  if (request.type() == Request::kSendInvalidate) flags = kInvalidated;
  return {.type = type,
          .flags = flags,
          .words = {length | (flags != 0 ? request.field(4, 4) << 32 : 0)},
          .is_solicited = request.is_solicited()};
}

}  // namespace

// The memory that an entry's scatter list names.
class Engine::Buffers {
 public:
  // False if a key does not allow it.
  bool find(const Request& request, std::uint32_t pd, unsigned access) {
    if (request.is_inline()) {
      // NOLINTNEXTLINE(*-const-cast): inline data is only read.
      pieces_[0] = {const_cast<std::byte*>(request.body()), request.length()};
      return true;
    }
    for (std::size_t at = 32; at < request.used_bytes(); at += 16) {
      const std::uint32_t length = request.word(at + 12);
      if (length == 0) continue;
      std::byte* start = translate(request.word(at + 8), pd, request.field(at, 8), length, access);
      if (start == nullptr) return false;
      pieces_.at(at / 16 - 2) = {start, length};
    }
    return true;
  }
  [[nodiscard]] std::vector<std::byte> gather(std::size_t room_in_front = 0) const {
    std::vector<std::byte> all(room_in_front);
    for (const auto piece : pieces_) all.insert(all.end(), piece.begin(), piece.end());
    return all;
  }
  void scatter(std::span<const std::byte> bytes) const {
    for (const auto piece : pieces_) {
      const std::size_t count = std::min(piece.size(), bytes.size());
      std::ranges::copy(bytes.first(count), piece.begin());
      bytes = bytes.subspan(count);
    }
  }

 private:
  std::array<std::span<std::byte>, 6> pieces_;
};

void Engine::run() {
  for (auto& [number, pair] : pairs) run(pair);
}

void Engine::run(QueuePair& pair) {
  while (pair.qp->state == IBV_QPS_RTS && pair.sends.consumed != pair.sends.produced) {
    const Request request(pair.sends.at(pair.sends.consumed, Request::kBytes));
    const Outcome outcome = execute(pair, request);
    if (outcome == kWaiting || pair.qp->state != IBV_QPS_RTS) break;
    ++pair.sends.consumed;
    if (outcome != kDone) {
      complete_sends(pair, outcome);
      return break_down(pair);
    }
    if (!request.is_signaled()) continue;
    pair.owes_send_completion = true;
    if (!holds_completions) complete_sends(pair, kDone);
  }
  if (pair.owes_send_completion && !holds_completions) complete_sends(pair, kDone);
}

void Engine::break_down(QueuePair& pair) {
  if (pair.qp->state == IBV_QPS_ERR) return;
  pair.qp->state = IBV_QPS_ERR;
  pair.owes_send_completion = false;
  const Completion terminal{
      .type = Completion::kTerminal,
      .words = {pair.tag, pair.sends.consumed % pair.sends.depth |
                              pair.receives.consumed % pair.receives.depth << 16}};
  pair.send_cq->write(terminal);
  if (pair.receive_cq != pair.send_cq) pair.receive_cq->write(terminal);
}

QueuePair* Engine::listener(std::uint32_t number, ibv_qp_type type) {
  const auto found = pairs.find(number);
  if (found == pairs.end()) return nullptr;
  const Qp& qp = *found->second.qp;
  const bool listens = qp.type == type && qp.state >= IBV_QPS_RTR && qp.state != IBV_QPS_ERR;
  return listens ? &found->second : nullptr;
}

Engine::Outcome Engine::execute(QueuePair& pair, const Request& request) {
  const Qp& qp = *pair.qp;
  const bool fetches = request.type() == Request::kRead || request.is_atomic();
  Buffers data;
  if (!data.find(request, qp.pd, fetches ? IBV_ACCESS_LOCAL_WRITE : 0)) return kLocalProtection;
  if (qp.type == IBV_QPT_UD) return send_datagram(pair, request, data);

  QueuePair* peer = listener(qp.attributes.dest_qp_num, IBV_QPT_RC);
  if (peer == nullptr) return kNoAnswer;
  if ((request.is_send() || request.type() == Request::kWriteImmediate) && !has_receive(*peer)) {
    return qp.attributes.rnr_retry == 7 ? kWaiting : kNoReceive;
  }
  return request.is_send() ? send(*peer, request, data) : access(*peer, request, data);
}

Engine::Outcome Engine::receive(QueuePair& peer, std::span<const std::byte> message,
                                Completion completion) {
  const Request request(peer.receives.at(peer.receives.consumed, Request::kBytes));
  Buffers room;
  if (message.size() > request.listed_length()) {
    completion.status = kTooLong;
  } else if (!room.find(request, peer.qp->pd, IBV_ACCESS_LOCAL_WRITE)) {
    completion.status = kUnprotected;
  }
  if (completion.status == 0) room.scatter(message);
  complete_receive(peer, completion);
  if (completion.status == 0) return kDone;
  break_down(peer);
  return completion.status == kUnprotected ? kRemoteOperation : kRemoteInvalid;
}

Engine::Outcome Engine::send(QueuePair& peer, const Request& request, const Buffers& data) {
  Completion completion = arrival(Completion::kReceivedRc, request, request.length());
  if (request.type() == Request::kSendInvalidate && !invalidate(request.word(4), peer.qp->pd)) {
    completion.status = kInvalidRequest;
  }
  return receive(peer, data.gather(), completion);
}

Engine::Outcome Engine::send_datagram(QueuePair& pair, const Request& request,
                                      const Buffers& data) {
  if (!address_ids.contains(request.word(20))) violation("bnxt_re: no such address handle");
  if (request.length() > kDatagramMtu) return kLocalLength;
  ++pair.datagrams_since_modify;
  QueuePair* peer = listener(request.word(16), IBV_QPT_UD);
  if (peer == nullptr || !has_receive(*peer) || peer->qp->attributes.qkey != request.word(12)) {
    return kDone;
  }
  std::vector<std::byte> message = data.gather(kRouteHeaderBytes);
  message[20] = std::byte{0x45};  // An IPv4 header fills the second half.
  Completion completion = arrival(Completion::kReceivedUd, request, message.size());
  completion.flags |= kOverIpv4;
  completion.words[2] = std::uint64_t{pair.qp->number & 0xffff} << 48 | 0x0000'0100'0002;  // A MAC.
  completion.last_word = pair.qp->number >> 16 << 24;
  receive(*peer, message, completion);
  return kDone;
}

Engine::Outcome Engine::access(QueuePair& peer, const Request& request, const Buffers& data) {
  const bool is_atomic = request.is_atomic();
  const std::uint64_t address = request.field(is_atomic ? 8 : 16, 8);
  const std::uint32_t length = request.length();
  unsigned right =
      request.type() == Request::kRead ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
  if (is_atomic) right = IBV_ACCESS_REMOTE_ATOMIC;
  std::byte* target =
      translate(request.word(is_atomic ? 4 : 24), peer.qp->pd, address, length, right);
  const bool is_misaligned = is_atomic && address % 8 != 0;
  if (is_misaligned || (target == nullptr && length != 0) ||
      (peer.qp->attributes.qp_access_flags & right) == 0) {
    break_down(peer);
    raise_async_event(*peer.qp, is_misaligned ? IBV_EVENT_QP_REQ_ERR : IBV_EVENT_QP_ACCESS_ERR);
    return is_misaligned ? kRemoteInvalid : kRemoteAccess;
  }

  if (right == IBV_ACCESS_REMOTE_WRITE) {
    std::ranges::copy(data.gather(), target);
    if (request.type() == Request::kWriteImmediate) {
      complete_receive(peer, arrival(Completion::kReceivedRc, request, length));
    }
    return kDone;
  }
  const std::vector<std::byte> before(target, target + length);
  if (request.type() == Request::kFetchAdd)
    store(target, 8, load(target, 8) + request.field(16, 8));
  if (request.type() == Request::kCompareSwap && load(target, 8) == request.field(24, 8)) {
    store(target, 8, request.field(16, 8));
  }
  data.scatter(before);
  return kDone;
}

}  // namespace verbena::model::broadcom
