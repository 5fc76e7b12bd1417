#include "fuzz/forger.h"

namespace verbena::fuzz {
namespace {

using wire::Operation;

constexpr std::uint8_t kWhole = wire::kFirst | wire::kLast;
constexpr std::byte kFiller{0x42};

wire::Service service_of(ibv_qp_type type) {
  if (type == IBV_QPT_RC) return wire::Service::kRc;
  if (type == IBV_QPT_UC) return wire::Service::kUc;
  return type == IBV_QPT_UD ? wire::Service::kUd : wire::Service::kXrc;
}

template <class Enum>
void twist_enum(Enum& field, Input& input) {
  auto number = static_cast<std::uint8_t>(field);
  input.twist(number);
  field = static_cast<Enum>(number);
}

void spoil_field(Forgery& forgery, Input& input) {
  wire::Packet& packet = forgery.headers.packet;
  switch (input.below(12)) {
    case 0:
      return input.twist(packet.psn);
    case 1:
      return input.twist(packet.address);
    case 2:
      return input.twist(packet.length);
    case 3:
      return input.twist(packet.key);
    case 4:
      return input.twist(packet.flags);
    case 5:
      return input.twist(packet.immediate);
    case 6:
      return input.twist(packet.dest_qp);
    case 7:
      return twist_enum(packet.operation, input);
    case 8:
      return twist_enum(packet.service, input);
    case 9:
      if (packet.service == wire::Service::kUd) packet.dest_qp = wire::kMulticastQp;
      return input.twist(forgery.headers.srq_number);
    case 10:
      return forgery.payload.resize(input.size(), kFiller);
    default: {
      auto size = static_cast<std::uint16_t>(forgery.payload.size());
      input.twist(size);
      return forgery.payload.resize(size, kFiller);
    }
  }
}

Forgery spoiled(Forgery forgery, Input& input) {
  for (unsigned count = input.departures(); count > 0; --count) spoil_field(forgery, input);
  return forgery;
}

}  // namespace

auto Forger::stream(std::size_t index) -> Stream& {
  const Program::Qp& qp = program_.qp(index);
  Stream& found = streams_.at(index);
  if (found.life != qp.lives) found = {.qp = &qp, .life = qp.lives, .psn = qp.settings.psn};
  return found;
}

Forgery Forger::addressed(const Stream& to, wire::Packet packet) const {
  packet.service = service_of(to.qp->qp->qp_type);
  packet.mtu_shift = to.mtu_shift();
  packet.dest_qp = to.qp->qp->qp_num;
  packet.psn &= wire::kPsnMask;
  return {{packet, to.qp->peer_qp, program_.xrc_srq_number()}};
}

std::uint32_t Forger::cut(const Stream& to, std::uint32_t left, Input& input) const {
  const std::size_t mtu = std::size_t{1} << to.mtu_shift();
  const std::size_t most = most_payload_ > mtu ? input.pick({most_payload_, mtu, 3 * mtu}) : mtu;
  return static_cast<std::uint32_t>(std::min<std::size_t>(left, most));
}

// At either end of a region or the window, and sometimes a little beyond.
void Forger::aim(wire::Packet& packet, Input& input) const {
  const GuardedMemory& memory = program_.memory();
  const std::uint32_t choice = input.byte();
  const auto kind = static_cast<Region>(choice / 2 % 8 % kRegionCount);
  const bool through_window = kind == Region::kWindowed && choice < 128;
  const ibv_sge range = through_window ? memory.window() : memory.whole(kind);
  packet.key = through_window ? program_.window_key() : memory.region(kind)->rkey;
  constexpr std::array<std::uint64_t, 8> kExcesses = {0, 0, 0, 0, 0, 0, 1, 8};
  const std::uint64_t excess = kExcesses.at(choice / 16 % kExcesses.size());
  packet.address =
      choice % 2 == 0 ? range.addr - excess : range.addr + range.length - packet.length + excess;
}

void Forger::begin_message(Stream& to, Input& input) const {
  using enum Operation;
  wire::Packet& packet = to.message;
  packet = {.operation = input.pick({kSend, kWrite, kRead, kSend, kWrite, kFetchAdd, kCompareSwap,
                                     kAtomicWrite, kFlush}),
            .flags = input.pick<std::uint8_t>(
                {wire::kAckRequest, 0, wire::kAckRequest | wire::kImmediate,
                 wire::kAckRequest | wire::kInvalidate, wire::kSolicited, wire::kNoRnrRetry})};
  const bool is_word = wire::is_atomic(packet.operation) || packet.operation == kAtomicWrite;
  packet.length = is_word ? sizeof(std::uint64_t) : input.size();
  packet.immediate = packet.operation == kFlush ? test::kFlushGlobal : program_.window_key();
  packet.key = test::kQkey;
  if (packet.operation != kSend) aim(packet, input);
  if (wire::needs_response(packet.operation)) packet.flags = 0;
  to.left = wire::is_atomic(packet.operation)                         ? sizeof(wire::AtomicOperands)
            : packet.operation == kRead || packet.operation == kFlush ? 0
                                                                      : packet.length;
}

Forgery Forger::request(Input& input) {
  Stream& to = stream(input.below(streams_.size()));
  enum class Course : std::uint8_t { kGoOn, kRepeat, kBreakOff };
  const auto course = input.pick({Course::kGoOn, Course::kGoOn, Course::kGoOn, Course::kGoOn,
                                  Course::kGoOn, Course::kRepeat, Course::kBreakOff});
  if (course == Course::kRepeat && !to.history.empty()) {
    return spoiled(to.history[input.below(to.history.size())], input);
  }
  const bool begins = to.left == 0 || course == Course::kBreakOff;
  if (begins) begin_message(to, input);
  const std::uint32_t size = cut(to, to.left, input);
  to.left -= size;
  wire::Packet packet = to.message;
  packet.psn = to.psn;
  if (to.left != 0) packet.flags &= wire::kAckRequest | wire::kNoRnrRetry;
  packet.flags |= (begins ? wire::kFirst : 0) | (to.left == 0 ? wire::kLast : 0);
  to.psn +=
      wire::psn_count(packet.operation == Operation::kRead ? packet.length : size, to.mtu_shift());
  Forgery forgery = addressed(to, packet);
  forgery.payload.resize(size, wire::is_atomic(packet.operation) ? std::byte{0} : kFiller);
  to.history.push_back(forgery);
  return spoiled(std::move(forgery), input);
}

Forgery Forger::answer(Input& input) {
  Stream& to = stream(input.below(streams_.size()));
  if (input.one_in(8) && to.asked.size() > 1) to.asked.pop_front();
  Asked unasked{{.operation = Operation::kSend, .psn = to.qp->settings.psn}, 1};
  Asked& asked = to.asked.empty() ? unasked : to.asked.front();
  wire::Packet packet{.operation = Operation::kAcknowledge, .psn = asked.packet.psn};
  std::uint32_t size = 0;
  if (input.one_in(4)) {
    packet.immediate =
        input.pick<std::uint8_t>({wire::kNakSequence, wire::kRnrNak | 1, wire::kNakInvalidRequest,
                                  wire::kNakAccess, wire::kNakOperational, 0, 1, 6, 7});
    if (packet.immediate < wire::kRnrNak) packet.operation = Operation::kDropNotice;
    to.asked.clear();
    return spoiled(addressed(to, packet), input);
  }
  if (asked.packet.operation == Operation::kRead) {
    size = cut(to, asked.packet.length, input);
    asked.packet.length -= size;
    asked.packet.psn += wire::psn_count(size, to.mtu_shift());
    packet.operation = Operation::kReadResponse;
    packet.flags = static_cast<std::uint8_t>((std::exchange(asked.packet.flags, 0) & wire::kFirst) |
                                             (asked.packet.length == 0 ? wire::kLast : 0));
  } else if (wire::is_atomic(asked.packet.operation)) {
    size = sizeof(std::uint64_t);
    packet.operation = Operation::kAtomicResponse;
    packet.flags = kWhole;
  } else {
    packet.psn += asked.psn_count - 1;
    packet.immediate = wire::kAck;
  }
  const bool is_over = packet.operation != Operation::kReadResponse || packet.has(wire::kLast);
  if (is_over && !to.asked.empty()) to.asked.pop_front();
  Forgery forgery = addressed(to, packet);
  forgery.payload.resize(size, kFiller);
  return spoiled(std::move(forgery), input);
}

void Forger::hear(const wire::Packet& packet, std::span<const std::byte> payload) {
  GuardedMemory::check_no_secret_in(payload);
  for (std::size_t index = 0; index < streams_.size(); ++index) {
    Stream& from = stream(index);
    if (packet.dest_qp != from.qp->peer_qp) continue;
    if (wire::is_request(packet.operation) && packet.has(wire::kLast | wire::kAckRequest)) {
      from.asked.push_back({packet, wire::psn_count(payload.size(), from.mtu_shift())});
    } else if (packet.operation == Operation::kAcknowledge && packet.immediate != wire::kAck) {
      from.psn = packet.psn;
      from.left = 0;
    }
  }
}

}  // namespace verbena::fuzz
