// Places in a ring, and the register that tells the adapter about them.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

#include "providers/bnxt_re/format.h"

namespace verbena::bnxt_re {

// In the form that a doorbell carries: the index, and above it a bit that flips at each wrap.
class Position {
 public:
  [[nodiscard]] std::uint32_t index() const { return word_ & (kOddLap - 1); }
  [[nodiscard]] bool on_odd_lap() const { return (word_ & kOddLap) != 0; }
  [[nodiscard]] std::uint32_t word() const { return word_; }
  // The deepest rings are not a power of two.
  void advance(std::uint32_t depth) { word_ = index() + 1 < depth ? word_ + 1 : ~word_ & kOddLap; }
  bool operator==(const Position&) const = default;

 private:
  static constexpr std::uint32_t kOddLap = 1U << 24;
  std::uint32_t word_ = 0;
};

enum class Ring : std::uint8_t {
  kSends = 0,
  kReceives = 1,
  kCompletionsTaken = 4,
  kArmForSolicited = 5,
  kArmForAll = 6,
};

// One queue's use of the register that a whole context shares.
class Doorbell {
 public:
  Doorbell() = default;
  Doorbell(void* page, std::uint32_t queue_id)
      : register_(static_cast<volatile std::uint64_t*>(page)),
        queue_bits_(kValid | std::uint64_t{queue_id & kQueueIdMask} << 32) {}

  void ring(Ring what, Position position, std::uint32_t toggle = 0) const {
    const Le64 value = queue_bits_ | std::uint64_t{static_cast<std::uint8_t>(what)} << 60 |
                       (toggle & 3) << 25 | position.word();
    order_memory_before_device();
    *register_ = std::bit_cast<std::uint64_t>(value);
  }

 private:
  static_assert(sizeof(void*) == 8, "a doorbell must reach the adapter as one store");
  static constexpr std::uint64_t kValid = std::uint64_t{1} << 58;
  static constexpr std::uint32_t kQueueIdMask = 0xf'ffff;

  // The kernel maps the page uncached, and x86 keeps such a store behind all earlier accesses.
  static void order_memory_before_device() {
#if defined(__x86_64__)
    std::atomic_signal_fence(std::memory_order_seq_cst);
#elif defined(__aarch64__)
    asm volatile("dmb osh" ::: "memory");
#else
    __sync_synchronize();
#endif
  }

  volatile std::uint64_t* register_ = nullptr;
  std::uint64_t queue_bits_ = 0;
};

}  // namespace verbena::bnxt_re
