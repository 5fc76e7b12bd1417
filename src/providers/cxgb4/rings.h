// The rings that we share with the adapter. They know slots and entries, but not requests.
#pragma once

#include <array>
#include <atomic>
#include <utility>

#include "providers/cxgb4/doorbell.h"
#include "providers/uverbs/device_order.h"

namespace verbena::cxgb4 {

// Where the driver put a ring, from its response to the command that made it.
struct RingPlace {
  std::uint64_t key;
  std::uint64_t bytes;
  std::uint64_t doorbell_key;
  std::uint32_t size;  // In requests or completions.
  std::uint32_t masked_id;
};

// It has room for the largest entry of every request, so counting requests keeps it from overflow.
class WorkRing {
 public:
  static Result<WorkRing> map(const uverbs::Node& node, const RingPlace& place,
                              std::uint32_t slots_per_request);

  [[nodiscard]] std::atomic_ref<std::byte> error_byte() const {
    return std::atomic_ref(slot(slots_)[kErrorByte]);
  }

  // Where to build the next entry: in place, unless it might run past the end.
  [[nodiscard]] std::byte* claim() { return may_wrap() ? spare_.data() : slot(next_); }
  void stage(std::size_t bytes) {
    const auto count = static_cast<std::uint32_t>((bytes + kSlotSize - 1) / kSlotSize);
    staged_ += count;
    if (may_wrap()) [[unlikely]]
      return copy_from_spare(count);
    next_ += count;
  }
  void commit() {
    if (staged_ == 0) return;
    doorbell_.ring(slot(std::exchange(first_staged_, next_)), std::exchange(staged_, 0));
  }
  void discard() {
    next_ = first_staged_;
    staged_ = 0;
  }

 private:
  [[nodiscard]] std::byte* slot(std::uint32_t index) const {
    return memory_.as<std::byte>() + index * kSlotSize;
  }
  [[nodiscard]] bool may_wrap() const { return next_ + kSlotsPerSend >= slots_; }
  void copy_from_spare(std::uint32_t count);

  Mapping memory_;
  std::uint32_t slots_ = 0;
  std::uint32_t next_ = 0;
  std::uint32_t first_staged_ = 0;
  std::uint32_t staged_ = 0;
  WorkDoorbell doorbell_;
  alignas(kUnitSize) std::array<std::byte, kSlotsPerSend * kSlotSize> spare_{};
};

class CompletionRing {
 public:
  static Result<CompletionRing> map(const uverbs::Node& node, const RingPlace& place);

  [[nodiscard]] std::atomic_ref<std::byte> error_byte() const {
    return std::atomic_ref(reinterpret_cast<std::byte*>(&entry(size_))[kErrorByte]);
  }

  // The oldest entry not yet popped, or null.
  [[nodiscard]] const CompletionEntry* front() const { return written(next_, generation_); }
  // The adapter does not stop at a full ring, so it shows by replacing the entry last popped.
  [[nodiscard]] bool has_overflowed() const { return stamp_of(previous_) != previous_stamp_; }
  void pop() {
    previous_ = next_;
    previous_stamp_ = stamp_of(next_);
    if (++next_ == size_) {
      next_ = 0;
      generation_ = !generation_;
    }
    if (++credits_ == credit_batch_) doorbell_.credit(std::exchange(credits_, 0));
  }
  void arm(bool solicited_only) { doorbell_.arm(std::exchange(credits_, 0), solicited_only); }

  [[nodiscard]] std::uint32_t count_waiting() const;
  // Makes the waiting entries of a QP ones that end no request.
  void cancel_waiting(std::uint32_t qp_number);

 private:
  [[nodiscard]] CompletionEntry& entry(std::uint32_t index) const {
    return memory_.as<CompletionEntry>()[index];
  }
  [[nodiscard]] std::uint64_t stamp_of(std::uint32_t index) const {
    return std::atomic_ref(entry(index).stamp).load(std::memory_order_acquire);
  }
  [[nodiscard]] const CompletionEntry* written(std::uint32_t index, bool generation) const {
    if ((be64toh(stamp_of(index)) >> 63 != 0) != generation) return nullptr;
    uverbs::order_loads_after_device();
    return &entry(index);
  }

  Mapping memory_;
  std::uint32_t size_ = 0;
  std::uint32_t next_ = 0;
  bool generation_ = true;  // What a new entry has on this lap.
  std::uint32_t previous_ = 0;
  std::uint64_t previous_stamp_ = 0;
  std::uint32_t credits_ = 0;  // Entries popped that the adapter has not been told of.
  std::uint32_t credit_batch_ = 0;
  CompletionDoorbell doorbell_;
};

}  // namespace verbena::cxgb4
