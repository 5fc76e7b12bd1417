// Ordering against an adapter, which is outside the domain that C++'s fences cover.
#pragma once

#include <atomic>

namespace verbena::uverbs {

// Keeps the loads that follow behind one that saw the adapter's write.
inline void order_loads_after_device() {
#if defined(__x86_64__)
  std::atomic_signal_fence(std::memory_order_seq_cst);
#elif defined(__aarch64__)
  asm volatile("dmb oshld" ::: "memory");
#else
  __sync_synchronize();
#endif
}

}  // namespace verbena::uverbs
