// What send and receive queues count alike. Positions count requests ever posted, modulo 2^32.
//
// A poster stages requests beyond posted() under its own lock, and commits them under the
// transport's. Whoever frees their slots adds those to released().
#pragma once

#include <atomic>
#include <cstdint>

namespace verbena::transport {

class WorkQueue {
 public:
  [[nodiscard]] std::uint32_t capacity() const { return capacity_; }
  [[nodiscard]] bool is_full() const {
    return staged_ - released_.load(std::memory_order_acquire) >= capacity_;
  }
  [[nodiscard]] bool has_staged() const { return staged_ != posted_; }
  void commit() { posted_ = staged_; }
  void discard() { staged_ = posted_; }
  [[nodiscard]] std::uint32_t posted() const { return posted_; }
  std::atomic<std::uint32_t>& released() { return released_; }

 protected:
  void set_capacity(std::uint32_t capacity) { capacity_ = capacity; }
  [[nodiscard]] std::uint32_t staged() const { return staged_; }
  // Returns its position.
  std::uint32_t stage_one() { return staged_++; }
  void clear_counts() { released_ = posted_ = staged_ = 0; }

 private:
  std::uint32_t capacity_ = 0;
  std::uint32_t staged_ = 0;
  std::uint32_t posted_ = 0;
  std::atomic<std::uint32_t> released_{0};
};

}  // namespace verbena::transport
