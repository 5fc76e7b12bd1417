#include "cxgb4/endpoint.h"

#include <algorithm>
#include <utility>

namespace verbena::model::chelsio {
namespace {

// RDMAP's opcodes, and Chelsio's for a write with immediate data. Sends are 3 to 6.
constexpr std::uint32_t kWrite = 0;
constexpr std::uint32_t kReadResponse = 2;
constexpr std::uint32_t kWriteWithImmediate = 8;

constexpr std::uint32_t kBadKey = 0x01;
constexpr std::uint32_t kOutOfBounds = 0x06;
constexpr std::uint32_t kNoReceive = 0x13;

enum Flag : unsigned { kSignaled = 1, kSolicited = 4, kFenced = 8, kHasImmediate = 0x40 };

bool has_flag(const Entry& entry, Flag flag) {
  return (std::to_integer<unsigned>(entry[1]) & flag) != 0;
}
std::uint32_t word(std::span<const std::byte> bytes, std::size_t offset) {
  return big_endian_at<std::uint32_t>(bytes, offset);
}

std::uint32_t total_length(const std::vector<Bytes>& pieces) {
  std::size_t length = 0;
  for (const Bytes piece : pieces) length += piece.size();
  return static_cast<std::uint32_t>(length);
}

// `to` has room for it all.
void move_data(const std::vector<Bytes>& from, std::vector<Bytes> to) {
  auto target = to.begin();
  for (Bytes source : from) {
    while (!source.empty()) {
      while (target->empty()) ++target;
      const std::size_t size = std::min(source.size(), target->size());
      std::memmove(target->data(), source.data(), size);
      source = source.subspan(size);
      *target = target->subspan(size);
    }
  }
}

// No key is checked for no bytes.
std::optional<Bytes> resolve(std::uint32_t key, std::uint32_t pd, std::uint64_t address,
                             std::uint32_t length, unsigned access) {
  if (length == 0) return Bytes{};
  std::byte* start = translate(key, pd, address, length, access);
  return start != nullptr ? std::optional(Bytes(start, length)) : std::nullopt;
}

}  // namespace

Endpoint::Endpoint(Qp& qp, std::uint32_t id_mask, IngressQueue& send_cq, IngressQueue& receive_cq,
                   Quirks& quirks)
    : sends(EgressQueue::Side::kSend, qp.number, id_mask, qp.number, qp.capacity.max_send_wr),
      receives(EgressQueue::Side::kReceive, qp.number + 1, id_mask, qp.number,
               qp.capacity.max_recv_wr),
      qp_(qp),
      send_cq_(send_cq),
      receive_cq_(receive_cq),
      quirks_(quirks) {}

void Endpoint::connect(Endpoint& peer) {
  if (qp_.state > IBV_QPS_RTR || peer.qp_.state > IBV_QPS_RTR) violation("a QP is not idle");
  peer_ = &peer;
  peer.peer_ = this;
  qp_.state = peer.qp_.state = IBV_QPS_RTS;
}

void Endpoint::disconnect() {
  if (peer_ != nullptr) peer_->stop();
  stop();
}

void Endpoint::stop() {
  peer_ = nullptr;
  qp_.state = IBV_QPS_ERR;
  held_reads_.clear();
  if (std::exchange(was_flushed_, true)) return;
  receives.set_error_byte();
  receive_cq_.ask_for_flush();
  if (&send_cq_ != &receive_cq_) send_cq_.ask_for_flush();
}

void Endpoint::catch_up() {
  sends.catch_up(quirks_.is_in_lockstep);
  receives.catch_up(quirks_.is_in_lockstep);
}

void Endpoint::run() {
  if (!quirks_.holds_reads) {
    for (const Completion& response : std::exchange(held_reads_, {})) complete(response);
  }
  while (peer_ != nullptr && !sends.fetched.empty()) {
    if (has_flag(sends.fetched.front(), kFenced) && !held_reads_.empty()) return;
    Entry entry = std::move(sends.fetched.front());
    sends.fetched.pop_front();
    switch (std::to_integer<unsigned>(entry[0])) {
      case 0x14:
        write(entry);
        break;
      case 0x15:
        send(entry);
        break;
      case 0x16:
        read(entry);
        break;
      default:
        violation("a send entry has an unknown opcode");
    }
  }
}

void Endpoint::complete(Completion completion) {
  completion.qp_number = qp_.number;
  completion.opcode = std::exchange(quirks_.opcode, {}).value_or(completion.opcode);
  completion.status = std::exchange(quirks_.status, {}).value_or(completion.status);
  completion.position = std::exchange(quirks_.position, {}).value_or(completion.position);
  // A read response is not a send, but it goes where its request's completion would.
  const bool for_sender = completion.is_send || completion.opcode == kReadResponse;
  (for_sender ? send_cq_ : receive_cq_).write(completion);
  if (completion.status != 0) {
    raise_async_event(qp_,
                      completion.status == kBadKey ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_FATAL);
    disconnect();
  }
}

void Endpoint::complete_request(const Entry& entry, std::uint32_t opcode, std::uint32_t status) {
  if (status == 0 && !has_flag(entry, kSignaled)) return;
  complete({.is_send = true,
            .opcode = opcode,
            .status = status,
            .position = native_at<std::uint16_t>(entry, 2)});
}

std::optional<Endpoint::Pieces> Endpoint::resolve_list(std::span<const std::byte> list,
                                                       unsigned access) const {
  const std::size_t count = big_endian_at<std::uint16_t>(list, 2);
  if (list[0] != std::byte{0x83} || (list.size() - 8) / 16 != count) {
    violation("a scatter list does not match its entry's length");
  }
  Pieces pieces;
  for (std::size_t at = 8; pieces.size() < count; at += 16) {
    const auto piece = resolve(word(list, at), qp_.pd, big_endian_at<std::uint64_t>(list, at + 8),
                               word(list, at + 4), access);
    if (!piece) return std::nullopt;
    pieces.push_back(*piece);
  }
  return pieces;
}

std::optional<Endpoint::Pieces> Endpoint::gather(Entry& entry, std::uint32_t opcode) {
  if (entry.size() < 48) violation("a send or write has no room for its data");
  const Bytes data = Bytes(entry).subspan(32);
  std::optional<Pieces> pieces;
  if (data[0] == std::byte{0x81}) {
    const std::size_t length = word(data, 4);
    if ((8 + length + 15) / 16 * 16 != data.size()) violation("inline data does not fit its entry");
    pieces = Pieces{data.subspan(8, length)};
  } else {
    pieces = resolve_list(data, 0);
  }
  if (pieces && total_length(*pieces) != word(entry, 16)) violation("an entry's lengths disagree");
  // The sender is done once TCP has the bytes, whatever the peer makes of them.
  complete_request(entry, opcode, pieces ? 0 : kBadKey);
  return peer_ != nullptr ? pieces : std::nullopt;
}

void Endpoint::send(Entry& entry) {
  const std::uint32_t opcode = word(entry, 8);
  if (opcode < 3 || opcode > 6) violation("a send has an unknown operation");
  if (const auto data = gather(entry, opcode)) peer_->accept_send(*data, opcode, word(entry, 12));
}

void Endpoint::write(Entry& entry) {
  const std::uint32_t opcode = has_flag(entry, kHasImmediate) ? kWriteWithImmediate : kWrite;
  if (const auto data = gather(entry, opcode)) peer_->accept_write(*data, entry);
}

void Endpoint::read(Entry& entry) {
  if (entry.size() != 48) violation("a read has the wrong length");
  const std::uint32_t length = word(entry, 28);
  const auto source =
      resolve(word(entry, 32), peer_->qp_.pd, big_endian_at<std::uint64_t>(entry, 36), length,
              IBV_ACCESS_REMOTE_READ);
  if (!source)
    return peer_->complete({.is_send = true, .opcode = kReadResponse, .status = kBadKey});
  const auto sink = resolve(word(entry, 16), qp_.pd, big_endian_at<std::uint64_t>(entry, 20),
                            length, IBV_ACCESS_LOCAL_WRITE);
  if (sink) move_data({*source}, {*sink});

  // Signaled or not, and with neither the request's index nor its length.
  const Completion response{
      .opcode = kReadResponse, .status = sink ? 0 : kBadKey, .key = word(entry, 16)};
  if (quirks_.holds_reads) {
    held_reads_.push_back(response);
  } else {
    complete(response);
  }
}

void Endpoint::refuse(std::uint32_t opcode, std::uint32_t status) {
  complete({.opcode = opcode, .status = status, .position = next_message_});
}

void Endpoint::accept_send(const Pieces& data, std::uint32_t opcode, std::uint32_t key) {
  if (receives.fetched.empty()) return refuse(opcode, kNoReceive);  // iWARP never retries.
  const Entry entry = std::move(receives.fetched.front());
  receives.fetched.pop_front();
  if (entry[0] != std::byte{0x17}) violation("a receive entry has an unknown opcode");

  const auto room = resolve_list(std::span(entry).subspan(8), IBV_ACCESS_LOCAL_WRITE);
  if (!room) return refuse(opcode, kBadKey);
  if (total_length(data) > total_length(*room)) return refuse(opcode, kOutOfBounds);
  const bool invalidates = opcode == 4 || opcode == 6;
  if (invalidates && !invalidate(key, qp_.pd)) return refuse(opcode, kBadKey);
  move_data(data, *room);
  complete({.opcode = opcode == 5 && quirks_.hides_solicited ? 3 : opcode,
            .length = total_length(data),
            .key = key,
            .position = next_message_++,
            .is_solicited = opcode >= 5});
}

void Endpoint::accept_write(const Pieces& data, const Entry& entry) {
  const auto room = resolve(word(entry, 20), qp_.pd, big_endian_at<std::uint64_t>(entry, 24),
                            total_length(data), IBV_ACCESS_REMOTE_WRITE);
  if (!room) return refuse(kWrite, kBadKey);
  move_data(data, {*room});
  if (!has_flag(entry, kHasImmediate)) return;

  if (receives.fetched.empty()) return refuse(kWriteWithImmediate, kNoReceive);
  receives.fetched.pop_front();
  complete({.opcode = kWriteWithImmediate,
            .length = total_length(data),
            .position = next_message_++,
            .immediate = native_at<std::uint32_t>(entry, 8),
            .is_solicited = has_flag(entry, kSolicited)});
}

}  // namespace verbena::model::chelsio
