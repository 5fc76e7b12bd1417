// A send or receive ring, and what we remember of each request until it completes.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <vector>

#include "core/descriptor.h"
#include "providers/bnxt_re/doorbell.h"
#include "providers/bnxt_re/format.h"

namespace verbena::bnxt_re {

// The kernel works out a ring's depth by itself and never says it, so both sides use one rule.
struct RingShape {
  static RingShape for_sends(std::uint32_t requests, std::uint32_t max_qp_wr);
  static RingShape for_receives(std::uint32_t requests, std::uint32_t max_qp_wr);

  std::uint32_t depth;
  std::uint32_t capacity;
};

struct Outstanding {
  std::uint64_t wr_id;
  std::uint32_t length;
  std::uint8_t opcode;  // An ibv_wc_opcode.
  bool signaled;
};

// The poster holds the QP's lock and the poller the CQ's. Releasing posted_ pairs with the poller's
// acquire, so a request is remembered before it completes. Releasing oldest_ pairs with the
// poster's, so it is reported before its place is reused.
class WorkQueue {
 public:
  WorkQueue(Mapping ring, RingShape shape, Ring kind)
      : ring_(std::move(ring)), outstanding_(shape.depth), shape_(shape), kind_(kind) {}

  void set_doorbell(Doorbell doorbell) { doorbell_ = doorbell; }
  [[nodiscard]] RequestEntry* entries() const { return ring_.as<RequestEntry>(); }
  [[nodiscard]] const RingShape& shape() const { return shape_; }

  // --- For the poster. ---
  [[nodiscard]] bool is_full() const {
    return distance(oldest_.load(std::memory_order_acquire), staged_.index()) >= shape_.capacity;
  }
  // Returns the index of the entry to fill.
  std::uint32_t claim(const Outstanding& request) {
    const std::uint32_t index = staged_.index();
    outstanding_[index] = request;
    staged_.advance(shape_.depth);
    return index;
  }
  void commit() {
    if (staged_ == posted_.load(std::memory_order_relaxed)) return;
    posted_.store(staged_, std::memory_order_release);
    doorbell_.ring(kind_, staged_);
  }
  void discard() { staged_ = posted_.load(std::memory_order_relaxed); }

  // --- For the poller. ---
  [[nodiscard]] std::uint32_t oldest_index() const {
    return oldest_.load(std::memory_order_relaxed);
  }
  [[nodiscard]] std::uint32_t count_before(std::uint32_t index) const {
    return distance(oldest_index(), index);
  }
  [[nodiscard]] std::uint32_t count() const {
    return count_before(posted_.load(std::memory_order_acquire).index());
  }
  Outstanding take_oldest() {
    const std::uint32_t index = oldest_index();
    const Outstanding request = outstanding_[index];
    oldest_.store(index + 1 < shape_.depth ? index + 1 : 0, std::memory_order_release);
    return request;
  }

  // The adapter completes nothing once a QP is in error, so pollers then flush what is posted.
  [[nodiscard]] bool is_flushing() const { return flushing_.load(std::memory_order_acquire); }
  void start_flushing() { flushing_.store(true, std::memory_order_release); }

  // Needs both locks.
  void reset();

 private:
  [[nodiscard]] std::uint32_t distance(std::uint32_t from, std::uint32_t to) const {
    return to >= from ? to - from : to + shape_.depth - from;
  }

  Mapping ring_;
  std::vector<Outstanding> outstanding_;
  RingShape shape_;
  Ring kind_;
  Doorbell doorbell_;
  Position staged_;
  std::atomic<Position> posted_;
  std::atomic<std::uint32_t> oldest_{0};
  std::atomic<bool> flushing_{false};
};

}  // namespace verbena::bnxt_re
