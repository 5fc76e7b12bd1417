#include "bnxt_re/rings.h"

#include <bit>

namespace verbena::model::broadcom {
namespace {

void insist(bool condition, const char* rule) {
  if (!condition) violation(std::string("bnxt_re: ") + rule);
}

void record_doorbell(std::uint32_t qp_number, std::uint64_t doorbell) {
  std::array<std::byte, 8> bytes{};
  store(bytes.data(), 8, doorbell);
  record("doorbell", qp_number, bytes);
}

}  // namespace

std::uint64_t Ring::count_of(std::uint64_t doorbell, std::uint64_t since) const {
  const std::uint64_t index = doorbell & 0xffffff;
  insist(index < depth, "a doorbell's index lies in its ring");
  const std::uint64_t two_laps = std::uint64_t{2} * depth;
  const std::uint64_t place = index + (doorbell >> 24 & 1) * depth;
  return since + (place + two_laps - since % two_laps) % two_laps;
}

std::uint64_t Request::listed_length() const {
  std::uint64_t sum = 0;
  for (std::size_t at = 32; at < used_bytes(); at += 16) sum += word(at + 12);
  return sum;
}

void Request::check_as_send(bool is_datagram) const {
  const bool gathers = is_send() || type() == kWrite || type() == kWriteImmediate;
  insist(gathers || type() == kRead || is_atomic(), "a send entry has a known type");
  insist(!is_datagram || type() <= kSendImmediate, "a UD QP only sends");
  insist(used_bytes() >= 32 && used_bytes() <= kBytes, "an entry uses 2 to 8 slots");
  if (is_inline()) {
    insist(gathers && used_bytes() - 32 == (std::size_t{length()} + 15) / 16 * 16,
           "inline data fills the slots that its entry claims");
  } else {
    insist(listed_length() == length(), "a request is as long as its scatter list");
    insist(!is_atomic() || used_bytes() == 48, "an atomic has one scatter entry");
  }
}

void Request::check_as_receive(std::uint32_t index) const {
  insist(type() == kReceive, "a receive entry has type 0x80");
  insist(used_bytes() >= 48 && used_bytes() <= kBytes, "a receive has 1 to 6 scatter entries");
  insist(word(8) == index, "a receive entry holds its own index");
}

void Request::record_defined(std::uint32_t qp_number, bool is_datagram) const {
  if (!is_recording()) return;
  std::array<std::byte, kBytes> copy{};
  std::copy_n(bytes_, used_bytes(), copy.begin());
  const auto blank = [&](std::size_t from, std::size_t to) {
    std::fill(copy.begin() + from, copy.begin() + to, std::byte{0});
  };
  if (type() == kSend || type() == kWrite || type() == kRead) blank(4, 8);
  if (is_send()) blank(is_datagram ? 24 : 16, 32);
  if (type() == kWrite || type() == kWriteImmediate || type() == kRead) blank(28, 32);
  if (type() == kFetchAdd) blank(24, 32);
  if (is_inline()) blank(32 + length(), kBytes);
  if (type() == kReceive && used_bytes() == 48 && listed_length() == 0) blank(32, 44);
  record(type() == kReceive ? "receive" : "send", qp_number, std::span(copy).first(used_bytes()));
}

void CompletionRing::write(const Completion& completion) {
  insist(produced - consumed < depth - 1, "a CQ's doorbell is rung before its ring is full");
  std::byte* entry = at(produced, 32);
  for (std::size_t word = 0; word < 3; ++word) store(entry + 8 * word, 8, completion.words[word]);
  store(entry + 25, 1, completion.status);
  store(entry + 26, 2, completion.flags);
  store(entry + 28, 4, completion.last_word);
  const auto phase_byte =
      static_cast<std::uint8_t>(completion.type << 1 | (~(produced / depth) & 1));
  __atomic_store_n(reinterpret_cast<std::uint8_t*>(entry + 24), phase_byte, __ATOMIC_RELEASE);
  ++produced;

  const bool is_urgent =
      completion.is_solicited || completion.status != 0 || completion.type == Completion::kTerminal;
  if (armed == Armed::kNo || (armed == Armed::kSolicited && !is_urgent)) return;
  armed = Armed::kNo;
  if (toggle_page) {
    std::byte* toggle = toggle_page->bytes().data();
    store(toggle, 4, (load32(toggle) + 1) & 3);
  }
  raise_completion_event(*cq);
}

void CompletionRing::rang(unsigned type, std::uint64_t doorbell) {
  consumed = count_of(doorbell, consumed);
  insist(consumed <= produced, "a CQ's doorbell returns only entries that were written");
  if (type == 4) return;
  insist((doorbell >> 25 & 3) == (toggle_page ? load32(toggle_page->bytes().data()) : 0),
         "arming repeats the toggle of the last notification");
  if (armed != Armed::kAll) armed = type == 6 ? Armed::kAll : Armed::kSolicited;
}

// The stock provider and the kernel disagree about an entry's other fields, so those are only
// recorded.
void QueuePair::check_table(Chip chip, const Request& request) {
  const std::byte* table = sends.start + std::size_t{sends.depth} * Request::kBytes;
  const std::size_t stride = chip == Chip::kP5 ? 16 : 8;
  const std::uint32_t rows = chip == Chip::kP7 ? std::bit_ceil(sends.depth) : sends.depth;
  const std::byte* row = table + sends.produced % rows * stride;
  record(chip == Chip::kP7 ? "msn" : "psn", qp->number, {row, stride});

  insist(load(row, 3) == next_psn, "a request's first PSN follows the last request's");
  const std::uint64_t mtu = 128U << qp->attributes.path_mtu;
  const std::uint64_t packets = std::max<std::uint64_t>((request.length() + mtu - 1) / mtu, 1);
  next_psn = (next_psn + packets) & 0xffffff;
  insist(load(row + (chip == Chip::kP7 ? 3 : 4), 3) == next_psn, "each packet has one PSN");
}

void QueuePair::rang_sends(std::uint64_t doorbell, Chip chip) {
  const bool is_datagram = qp->type == IBV_QPT_UD;
  const std::uint64_t end = sends.count_of(doorbell, sends.produced);
  insist(qp->state >= IBV_QPS_RTS, "nothing is sent before RTS");
  insist(end != sends.produced, "a send doorbell brings new entries");
  insist(qp->state == IBV_QPS_ERR || end - sends.consumed + 129 <= sends.depth,
         "129 entries of a send ring stay free");
  for (; sends.produced != end; ++sends.produced) {
    const Request request(sends.at(sends.produced, Request::kBytes));
    request.check_as_send(is_datagram);
    request.record_defined(qp->number, is_datagram);
    if (!is_datagram && qp->state != IBV_QPS_ERR) check_table(chip, request);
  }
  record_doorbell(qp->number, doorbell);
  insist(chip != Chip::kFirst || !is_datagram || datagrams_since_modify < 0x400000 + sends.depth,
         "this chip stalls a UD QP that sends 2^22 datagrams without being modified");
}

void QueuePair::rang_receives(std::uint64_t doorbell) {
  const std::uint64_t end = receives.count_of(doorbell, receives.produced);
  insist(end != receives.produced, "a receive doorbell brings new entries");
  insist(qp->state == IBV_QPS_ERR || end - receives.consumed < receives.depth,
         "one entry of a receive ring stays free");
  for (; receives.produced != end; ++receives.produced) {
    const Request request(receives.at(receives.produced, Request::kBytes));
    request.check_as_receive(static_cast<std::uint32_t>(receives.produced % receives.depth));
    request.record_defined(qp->number, false);
  }
  record_doorbell(qp->number, doorbell);
}

}  // namespace verbena::model::broadcom
