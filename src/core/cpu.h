// The processor's cache lines, hints and fences.
#pragma once

#include <cstddef>

namespace verbena {

inline constexpr std::size_t kCacheLine = 64;

inline void cpu_relax() {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// The compiler's own asks only to read, unless it may assume a newer processor. Any address
// will do.
inline void prefetch_for_writing(const std::byte* line) {
#if defined(__x86_64__)
  asm volatile("prefetchw (%0)" : : "r"(line));
#else
  __builtin_prefetch(line, 1);
#endif
}

// A full barrier. ThreadSanitizer has no model of fences, and none of ours publishes plain data.
inline void store_load_fence() {
#if defined(__x86_64__)
  asm volatile("lock orq $0, -8(%%rsp)" ::: "memory", "cc");
#else
  __sync_synchronize();
#endif
}

}  // namespace verbena
