// The registers through which a queue talks to the adapter. Their pages are write-combining.
#pragma once

#include <atomic>
#include <cstring>

#include "providers/cxgb4/layout.h"
#include "providers/uverbs/node.h"

namespace verbena::cxgb4 {

// Orders stores to memory and to write-combining pages, and pushes the latter out.
inline void flush_stores() {
#if defined(__x86_64__)
  asm volatile("sfence" ::: "memory");
#elif defined(__aarch64__)
  asm volatile("dsb st" ::: "memory");
#else
  __sync_synchronize();
#endif
}

class WorkDoorbell {
 public:
  // `place` is the queue's id, masked to those that share the page.
  static Result<WorkDoorbell> map(const uverbs::Node& node, std::uint64_t key, std::uint32_t place);

  // Announces `count` new slots, of which `first` is the first.
  void ring(const std::byte* first, std::uint32_t count) const {
    flush_stores();
    if (count == 1 && window_ != nullptr) {
      copy_to_window(first);  // Saves the adapter a read across the bus.
    } else {
      for (; count > kMaxCount; count -= kMaxCount) {
        *counter_ = htole32(name_ | kMaxCount);
        flush_stores();
      }
      *counter_ = htole32(name_ | count);
    }
    flush_stores();
  }

 private:
  static constexpr std::uint32_t kMaxCount = 0x1fff;

  void copy_to_window(const std::byte* slot) const {
    using Chunk [[gnu::vector_size(16)]] = std::uint64_t;
    auto* window = static_cast<volatile Chunk*>(window_);
#pragma GCC unroll 4
    for (std::size_t at = 0; at < kSlotSize / sizeof(Chunk); ++at) {
      Chunk chunk{};
      std::memcpy(&chunk, slot + at * sizeof chunk, sizeof chunk);
      window[at] = chunk;
    }
  }

  Mapping page_;
  volatile std::uint32_t* counter_ = nullptr;
  void* window_ = nullptr;  // Null for a queue that has no part of the page to itself,
  std::uint32_t name_ = 0;  // and must name itself instead.
};

class CompletionDoorbell {
 public:
  static constexpr std::uint32_t kMaxCredits = 0xfff;

  static Result<CompletionDoorbell> map(const uverbs::Node& node, std::uint64_t key,
                                        std::uint32_t place);

  // Both give entries back to the adapter.
  void credit(std::uint32_t entries) const { write(kLeaveAsItIs | entries); }
  void arm(std::uint32_t entries, bool solicited_only) const {
    write(kInterruptAtOnce | (solicited_only ? kSolicitedOnly : 0) | entries);
  }

 private:
  static constexpr std::uint32_t kSolicitedOnly = 1U << 12;
  static constexpr std::uint32_t kInterruptAtOnce = 6U << 13;
  static constexpr std::uint32_t kLeaveAsItIs = 7U << 13;

  // Flushed, or the next store could replace this one while it waits to be combined.
  void write(std::uint32_t value) const {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    *register_ = htole32(name_ | value);
    flush_stores();
  }

  Mapping page_;
  volatile std::uint32_t* register_ = nullptr;
  std::uint32_t name_ = 0;
};

}  // namespace verbena::cxgb4
