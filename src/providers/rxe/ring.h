// A queue that rxe shares with this process.
#pragma once

#include <atomic>

#include "providers/rxe/layout.h"
#include "providers/uverbs/node.h"

namespace verbena::rxe {

// Each side stores only its own index, with release once the entries are written or read, and loads
// the other's with acquire. Equal indexes mean empty, so one entry stays unused. Neither index is
// cached: the kernel rewinds both when a queue is resized.
class Ring {
 public:
  // Refuses a queue whose entries are smaller than `entry_size` or overrun the mapping.
  static Result<Ring> map(const uverbs::Node& node, const mminfo& place, std::size_t entry_size);

  // False for a ring that was never mapped, which has no other use.
  explicit operator bool() const { return static_cast<bool>(mapping_); }
  [[nodiscard]] std::uint32_t capacity() const { return mask_; }

  // --- For the producer. ---
  // The entry after those staged, or null if the ring is full.
  template <class Entry>
  Entry* stage() {
    const std::uint32_t index = producer().load(std::memory_order_relaxed) + staged_;
    if (((index + 1 - consumer().load(std::memory_order_acquire)) & mask_) == 0) return nullptr;
    ++staged_;
    return at<Entry>(index);
  }
  // Says whether anything was staged.
  bool publish() {
    if (staged_ == 0) return false;
    advance(producer(), std::exchange(staged_, 0));
    return true;
  }
  void discard() { staged_ = 0; }

  // --- For the consumer. ---
  // Null if the ring is empty.
  template <class Entry>
  [[nodiscard]] const Entry* front() const {
    const std::uint32_t index = consumer().load(std::memory_order_relaxed);
    if (((producer().load(std::memory_order_acquire) - index) & mask_) == 0) return nullptr;
    return at<Entry>(index);
  }
  void pop() { advance(consumer(), 1); }

 private:
  using Index = std::atomic_ref<std::uint32_t>;

  [[nodiscard]] rxe_queue_buf& header() const { return *mapping_.as<rxe_queue_buf>(); }
  [[nodiscard]] Index producer() const { return Index(header().producer_index); }
  [[nodiscard]] Index consumer() const { return Index(header().consumer_index); }
  void advance(Index index, std::uint32_t count) const {
    index.store((index.load(std::memory_order_relaxed) + count) & mask_, std::memory_order_release);
  }
  template <class Entry>
  [[nodiscard]] Entry* at(std::uint32_t index) const {
    return reinterpret_cast<Entry*>(mapping_.as<std::byte>() + sizeof(rxe_queue_buf) +
                                    (std::size_t{index & mask_} << log2_entry_size_));
  }

  Mapping mapping_;
  std::uint32_t mask_ = 0;
  std::uint32_t log2_entry_size_ = 0;
  std::uint32_t staged_ = 0;
};

// For a queue that the kernel resized but whose new ring could not be mapped.
[[gnu::cold]] Failure refuse_lost_ring();

}  // namespace verbena::rxe
