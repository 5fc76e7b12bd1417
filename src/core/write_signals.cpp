#include "core/write_signals.h"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <initializer_list>

#include "core/descriptor.h"

namespace verbena {
namespace {

sigset_t signal_set(std::initializer_list<int> numbers) {
  sigset_t set;
  sigemptyset(&set);
  for (const int number : numbers) sigaddset(&set, number);
  return set;
}

// The one that the kernel may have raised, or 0. A reader that leaves in mid-write cuts it short.
int signal_after_write(ssize_t written, std::size_t size) {
  if (written >= 0) return static_cast<std::size_t>(written) < size ? SIGPIPE : 0;
  if (errno == EFBIG) return SIGXFSZ;
  return errno == EPIPE ? SIGPIPE : 0;
}

}  // namespace

ssize_t write_without_signal(int descriptor, const void* bytes, std::size_t size) {
  const NoCancel no_cancel;
  const sigset_t both = signal_set({SIGPIPE, SIGXFSZ});
  sigset_t previous;
  sigset_t pending;
  pthread_sigmask(SIG_BLOCK, &both, &previous);
  sigpending(&pending);

  const ssize_t written = write(descriptor, bytes, size);
  const int saved_errno = errno;
  if (const int number = signal_after_write(written, size);
      number != 0 && sigismember(&pending, number) == 0) {
    const sigset_t raised = signal_set({number});
    const timespec at_once{};
    sigtimedwait(&raised, nullptr, &at_once);
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  errno = saved_errno;
  return written;
}

}  // namespace verbena
