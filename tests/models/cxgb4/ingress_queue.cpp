#include "cxgb4/ingress_queue.h"

#include <algorithm>
#include <atomic>

namespace verbena::model::chelsio {
namespace {

constexpr std::size_t kCompletionSize = 64;
constexpr std::size_t kCreditRegister = 20;

// Two spare entries, rounded up to 16.
constexpr std::uint32_t padded(std::uint32_t entries) { return (entries + 2 + 15) / 16 * 16; }

}  // namespace

IngressQueue::IngressQueue(Cq& cq, std::uint32_t id, std::uint32_t id_mask)
    : cq_(cq),
      name_in_doorbell_(id & id_mask),
      size_(std::clamp(2 * padded(cq.entries), 64U, 65520U) - 1),
      ring_((size_ + 1) * kCompletionSize) {
  cq.entries = padded(cq.entries) - 2;
}

void IngressQueue::write(const Completion& completion) {
  if (doorbells_are_trapped() && written_ - credited_ == size_) {
    raise_async_event(cq_, IBV_EVENT_CQ_ERR);
  }
  const Bytes entry = ring_.bytes().subspan(written_ % size_ * kCompletionSize, kCompletionSize);
  put_big_endian(entry, 0,
                 completion.qp_number << 12 | completion.status << 5 |
                     (completion.is_send ? 16U : 0U) | completion.opcode);
  put_big_endian(entry, 4, completion.length);
  put_big_endian(entry, 8, completion.key);
  if (completion.is_send) {
    put_native(entry, 14, static_cast<std::uint16_t>(completion.position));
  } else {
    put_big_endian(entry, 12, completion.position);
  }
  put_native(entry, 16, completion.immediate);

  // The generation and a timestamp, which land last and at once.
  std::byte last[8];
  put_big_endian(last, 0, (~(written_ / size_) & 1) << 63 | (written_ + 1));
  std::atomic_ref(*reinterpret_cast<std::uint64_t*>(&entry[56]))
      .store(native_at<std::uint64_t>(last, 0), std::memory_order_release);
  ++written_;

  const bool is_urgent = completion.is_solicited || completion.status != 0;
  if (armed_ == Armed::kForAny || (armed_ == Armed::kForSolicited && is_urgent)) {
    armed_ = Armed::kNo;
    raise_completion_event(cq_);
  }
}

void IngressQueue::ask_for_flush() {
  std::atomic_ref(ring_.bytes()[size_ * kCompletionSize + kErrorByte]).store(std::byte{1});
  raise_completion_event(cq_);  // Armed or not.
}

void IngressQueue::rang(std::size_t offset) {
  const auto value = native_at<std::uint32_t>(doorbell_.bytes(), kCreditRegister);
  const unsigned timer = value >> 13 & 7;
  if (offset != kCreditRegister || value >> 16 != name_in_doorbell_ || timer < 6) {
    violation("a CQ's doorbell has the wrong place, queue or timer");
  }
  credited_ += value & 0xfff;
  if (credited_ > written_) violation("a CQ was credited with entries that were never written");
  if (timer == 6) armed_ = value & 0x1000 ? Armed::kForSolicited : Armed::kForAny;
  record("cq doorbell", cq_.handle, doorbell_.bytes().subspan(offset, 4));
}

void IngressQueue::catch_up() {
  if (doorbells_are_trapped()) return;
  auto& word = *reinterpret_cast<std::uint32_t*>(&doorbell_.bytes()[kCreditRegister]);
  const std::uint32_t value = std::atomic_ref(word).exchange(0);
  if ((value >> 13 & 7) == 6) armed_ = value & 0x1000 ? Armed::kForSolicited : Armed::kForAny;
}

}  // namespace verbena::model::chelsio
