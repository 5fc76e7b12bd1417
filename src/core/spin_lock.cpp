#include "core/spin_lock.h"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace verbena {
namespace {

// The holder may be waiting for our core, and yielding does not help one of lower priority.
void back_off(unsigned attempt) {
  constexpr unsigned kSpins = 100;
  constexpr unsigned kYields = 200;
  if (attempt < kSpins) {
    cpu_relax();
  } else if (attempt < kSpins + kYields) {
    sched_yield();
  } else {
    const timespec nap{.tv_sec = 0, .tv_nsec = 50'000};
    syscall(SYS_clock_nanosleep, CLOCK_MONOTONIC, 0, &nap, nullptr);  // No cancellation point.
  }
}

}  // namespace

void SpinLock::lock_contended() {
  for (unsigned attempt = 0; !try_lock(); ++attempt) back_off(attempt);
}

void SpinLock::wait_for_holder() const {
  const std::uint32_t seen = word_.load();
  if ((seen & 1) == 0) return;
  for (unsigned attempt = 0; word_.load() == seen; ++attempt) back_off(attempt);
}

}  // namespace verbena
