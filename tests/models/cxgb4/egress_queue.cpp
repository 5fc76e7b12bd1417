#include "cxgb4/egress_queue.h"

#include <algorithm>

namespace verbena::model::chelsio {
namespace {

constexpr std::size_t kCountRegister = 8;
constexpr std::size_t kCopyWindow = 64;

constexpr std::size_t slots_per_request(EgressQueue::Side side) {
  return side == EgressQueue::Side::kSend ? 5 : 2;
}

void blank_undefined_bytes(Bytes entry) {
  if (entry[0] == std::byte{0x14}) std::ranges::fill(entry.subspan(12, 4), std::byte{0});
  const bool is_send_or_write = entry[0] == std::byte{0x14} || entry[0] == std::byte{0x15};
  if (is_send_or_write && entry.size() >= 48 && entry[32] == std::byte{0x81} &&
      big_endian_at<std::uint32_t>(entry, 36) == 0) {
    std::ranges::fill(entry.subspan(40, 8), std::byte{0});  // The padding after no data.
  }
}

}  // namespace

EgressQueue::EgressQueue(Side side, std::uint32_t id, std::uint32_t id_mask,
                         std::uint32_t qp_number, std::uint32_t requests)
    : side_(side),
      qp_number_(qp_number),
      size_(std::max(requests + 1, 8U)),
      slots_(size_ * slots_per_request(side)),
      ring_((slots_ + slots_per_request(side) + 2) * kSlotSize) {
  if (const std::size_t segment = std::size_t{128} * (id & id_mask); segment < kPageSize) {
    segment_ = segment;
  } else {
    name_in_doorbell_ = id & id_mask;
  }
}

void EgressQueue::complain(const std::string& what) const {
  violation((side_ == Side::kSend ? "the send queue of QP " : "the receive queue of QP ") +
            std::to_string(qp_number_) + ": " + what);
}

Bytes EgressQueue::slot(std::size_t ahead) const {
  return ring_.bytes().subspan((next_slot_ + ahead) % slots_ * kSlotSize, kSlotSize);
}

std::size_t EgressQueue::slots_of_next() const {
  const std::size_t slots = (big_endian_at<std::uint8_t>(slot(0), 7) + 3) / 4;
  if (slots == 0 || slots > slots_per_request(side_)) complain("an entry has an impossible length");
  return slots;
}

// So that an entry which is announced but not yet written cannot pass. It is put off, because a
// provider may still be copying the slot to the doorbell when it is fetched.
void EgressQueue::erase_spent() {
  for (const Bytes spent : spent_) std::ranges::fill(spent, std::byte{0});
  spent_.clear();
}

void EgressQueue::fetch_next() {
  const std::size_t slots = slots_of_next();
  Entry entry(slots * kSlotSize);
  for (std::size_t at = 0; at < slots; ++at) {
    std::ranges::copy(slot(at), &entry[at * kSlotSize]);
    spent_.push_back(slot(at));
  }
  next_slot_ = (next_slot_ + slots) % slots_;
  entry.resize(std::size_t{16} * big_endian_at<std::uint8_t>(entry, 7));
  blank_undefined_bytes(entry);

  if (native_at<std::uint16_t>(entry, 2) != next_index_)
    complain("an entry's index is out of turn");
  next_index_ = static_cast<std::uint16_t>((next_index_ + 1) % size_);
  record(side_ == Side::kSend ? "send entry" : "receive entry", qp_number_, entry);
  fetched.push_back(std::move(entry));
  if (fetched.size() >= size_) complain("it holds more requests than it was made for");
}

void EgressQueue::announce(std::size_t slots) {
  announced_ += slots;
  while (announced_ > 0 && slots_of_next() <= announced_) {
    announced_ -= slots_of_next();
    fetch_next();
  }
}

void EgressQueue::check_copy() {
  if (expected_copy_.empty()) return;
  const Bytes window = doorbell_.bytes().subspan(*segment_ + kCopyWindow, kSlotSize);
  blank_undefined_bytes(window);
  if (!std::ranges::equal(expected_copy_, window.first(expected_copy_.size()))) {
    complain("the slot copied to the doorbell differs from the one in the ring");
  }
  expected_copy_.clear();
}

void EgressQueue::rang(std::size_t offset) {
  const std::string kind = side_ == Side::kSend ? "send doorbell" : "receive doorbell";
  const std::size_t within = offset - segment_.value_or(0);
  if (segment_ && within > kCopyWindow && within < kCopyWindow + kSlotSize) return;

  if (within == kCountRegister) {
    check_copy();
    const auto value = native_at<std::uint32_t>(doorbell_.bytes(), offset);
    if (value >> 13 != name_in_doorbell_ << 2) complain("a doorbell names the wrong queue");
    announce(value & 0x1fff);
    record((value & 0x1fff) == 0 ? "empty doorbell" : kind, qp_number_,
           doorbell_.bytes().subspan(offset, 4));
  } else if (segment_ && within == kCopyWindow) {
    // This store has already spoilt the last copy, so that one goes unchecked.
    if (announced_ != 0 || slots_of_next() != 1) complain("only a lone slot may be copied");
    announce(1);
    expected_copy_ = fetched.back();
    record(kind + " copy", qp_number_, expected_copy_);
  } else {
    complain("a store to byte " + std::to_string(offset) + " of the doorbell page");
  }
}

void EgressQueue::catch_up(bool is_in_lockstep) {
  if (doorbells_are_trapped()) {
    check_copy();
  } else {
    read_plain_page(is_in_lockstep);
  }
  erase_spent();
}

// After several posts only the last count is left. The ring is then read up to the first empty
// slot, which would mistake the remains of an aborted batch for requests.
void EgressQueue::read_plain_page(bool is_in_lockstep) {
  const Bytes registers = doorbell_.bytes().subspan(segment_.value_or(0), 128);
  const std::size_t slots = (native_at<std::uint32_t>(registers, kCountRegister) & 0x1fff) +
                            (registers[kCopyWindow] != std::byte{0} ? 1 : 0);
  if (slots == 0) return;
  std::ranges::fill(registers, std::byte{0});
  if (is_in_lockstep) return announce(slots);
  while (slot(0)[0] != std::byte{0}) fetch_next();
}

}  // namespace verbena::model::chelsio
