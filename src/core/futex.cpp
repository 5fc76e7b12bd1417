#include "core/futex.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

namespace verbena {

// Cancellation unwinds from any instruction here, which works only in a frame with no cleanup.
// Sanitizers and --coverage would each give it one.
__attribute__((noinline, no_sanitize("thread", "address"), no_profile_instrument_function)) bool
wait_interruptibly(const FutexWord& word, std::uint32_t seen) {
  int type = 0;
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, &type);  // NOLINT: as glibc's read() does.
  const bool interrupted =
      syscall(SYS_futex, &word, FUTEX_WAIT, seen, nullptr) != 0 && errno == EINTR;
  pthread_setcanceltype(type, &type);
  pthread_testcancel();
  return !interrupted;
}

void wait_briefly(const FutexWord& word, std::uint32_t seen, Nanoseconds limit) {
  const timespec timeout = to_timespec(limit);
  syscall(SYS_futex, &word, FUTEX_WAIT, seen, &timeout);
}

void wake_all(const FutexWord& word) { syscall(SYS_futex, &word, FUTEX_WAKE, INT_MAX); }

}  // namespace verbena
