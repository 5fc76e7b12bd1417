// The requests of one queue that are posted and not yet reported.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <vector>

#include "core/spin_lock.h"

namespace verbena::cxgb4 {

struct Request {
  std::uint64_t wr_id;
  std::uint32_t length;  // Of a read, whose completion does not tell it.
  std::uint8_t opcode;   // An ibv_wc_opcode.
  bool invalidates : 1;
  bool is_signaled : 1;
  bool is_done : 1;
  std::uint8_t status;  // The adapter's, once it is done.

  [[nodiscard]] bool is_read() const { return opcode == IBV_WC_RDMA_READ; }
  [[nodiscard]] bool is_to_report() const { return is_done && (is_signaled || status != 0); }
  // Whether the adapter has yet to write a completion for it. It writes one for every read.
  [[nodiscard]] bool is_awaited() const { return !is_done && (is_signaled || is_read()); }
};

// The poster holds the queue's lock and the poller its CQ's, so neither waits for the other.
// Releasing end_ publishes requests; releasing oldest_ frees their places. One place stays unused.
class RequestLog {
 public:
  explicit RequestLog(std::uint32_t size) : requests_(size), size_(size) {}

  // --- The poster's side. ---
  [[nodiscard]] std::uint32_t capacity() const { return size_ - 1; }
  [[nodiscard]] bool is_full() const {
    return after(staged_) == oldest_.load(std::memory_order_acquire);
  }
  // Returns its index.
  std::uint16_t stage(const Request& request) {
    const std::uint32_t index = staged_;
    requests_[index] = request;
    staged_ = after(index);
    return static_cast<std::uint16_t>(index);
  }
  void commit() { end_.store(staged_, std::memory_order_release); }
  void discard() { staged_ = end_.load(std::memory_order_relaxed); }

  // --- The poller's side. ---
  [[nodiscard]] bool is_empty() const { return oldest() == end(); }
  // There must be one. The result is a copy, since the poster may at once reuse its place.
  Request take_oldest() { return take_through(oldest()); }

  // These two return null unless there is such a request, not yet done.
  Request* unfinished_at(std::uint32_t index) {
    if (index >= size_ || distance_to(index) >= distance_to(end())) return nullptr;
    return requests_[index].is_done ? nullptr : &requests_[index];
  }
  Request* oldest_unfinished_read() {
    for (const std::uint32_t last = end(); read_search_ != last;) {
      Request& request = requests_[read_search_];
      read_search_ = after(read_search_);
      if (request.is_read() && !request.is_done) return &request;
    }
    return nullptr;
  }
  void finish(Request& request, std::uint8_t status) {
    request.is_done = true;
    request.status = status;
    if (request.is_to_report()) ++to_report_;
  }

  [[nodiscard]] bool has_finished_requests() const { return to_report_ != 0; }
  // Takes the next request to report, and the unsignaled ones before it. A request can finish
  // before an earlier read does; it must then wait, since completions are reported in order.
  bool take_finished(Request& taken) {
    if (to_report_ == 0) return false;
    std::uint32_t index = oldest();
    for (; !requests_[index].is_to_report(); index = after(index)) {
      if (requests_[index].is_awaited()) return false;
    }
    --to_report_;
    taken = take_through(index);
    return true;
  }

 private:
  [[nodiscard]] std::uint32_t oldest() const { return oldest_.load(std::memory_order_relaxed); }
  [[nodiscard]] std::uint32_t end() const { return end_.load(std::memory_order_acquire); }
  [[nodiscard]] std::uint32_t after(std::uint32_t index) const {
    return index + 1 == size_ ? 0 : index + 1;
  }
  [[nodiscard]] std::uint32_t distance_to(std::uint32_t index) const {
    return index >= oldest() ? index - oldest() : index + size_ - oldest();
  }
  Request take_through(std::uint32_t index) {
    const Request request = requests_[index];
    if (distance_to(read_search_) <= distance_to(index)) read_search_ = after(index);
    oldest_.store(after(index), std::memory_order_release);
    return request;
  }

  std::vector<Request> requests_;
  std::uint32_t size_;
  std::uint32_t staged_ = 0;
  std::atomic<std::uint32_t> end_{0};
  alignas(kCacheLine) std::atomic<std::uint32_t> oldest_{0};
  std::uint32_t read_search_ = 0;  // From oldest_ to end_. All reads before it are done.
  std::uint32_t to_report_ = 0;
};

}  // namespace verbena::cxgb4
