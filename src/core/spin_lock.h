// The data path's lock: one atomic operation to take, a plain store to release.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/cpu.h"
#include "core/host_sanitizer.h"

namespace verbena {

// The word counts takings and releases, so it is odd while the lock is held.
class SpinLock {
 public:
  [[nodiscard]] bool try_lock() {
    return (word_.load(std::memory_order_relaxed) & 1) == 0 && take();
  }
  void lock() {
    if (!take()) [[unlikely]]
      lock_contended();
  }
  void unlock() {
#if defined(__x86_64__) && !defined(VERBENA_OWN_TSAN)
    asm volatile("incl %0" : "+m"(word_) : : "memory", "cc");  // The same, in one instruction.
#else
    word_.store(word_.load(std::memory_order_relaxed) + 1, std::memory_order_release);
#endif
  }

  // If not, the last holder's stores are visible, and the next holder sees what preceded this.
  [[nodiscard]] bool is_held() const { return (word_.load() & 1) != 0; }
  // Returns once whoever holds the lock now has released it, without competing for it.
  void wait_for_holder() const;

  // For a forked child, where the holder may be a thread that no longer exists.
  void reset() { word_.store(0, std::memory_order_relaxed); }

 private:
  // Sequentially consistent, so that a later holder sees all that was stored that way before a
  // wait_for_holder() that did not see it.
  bool take() { return (word_.fetch_or(1) & 1) == 0; }
  [[gnu::noinline]] void lock_contended();

  std::atomic<std::uint32_t> word_{0};
};

// Holds a lock for a scope; <mutex> is too heavy to include everywhere for this.
template <class Lock>
class [[nodiscard]] Locked {
 public:
  explicit Locked(Lock& lock) : lock_(lock) { lock_.lock(); }
  ~Locked() { lock_.unlock(); }
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;

 private:
  Lock& lock_;
};

// Releases, at the end of a scope, a lock that was taken already.
class [[nodiscard]] Adopted {
 public:
  explicit Adopted(SpinLock& lock) : lock_(lock) {}
  ~Adopted() { lock_.unlock(); }
  Adopted(const Adopted&) = delete;
  Adopted& operator=(const Adopted&) = delete;

 private:
  SpinLock& lock_;
};

}  // namespace verbena
