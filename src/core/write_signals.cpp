#include "core/write_signals.h"

#include <cerrno>
#include <initializer_list>

#include "core/descriptor.h"

namespace verbena {

WriteSignalsSwallowed::WriteSignalsSwallowed() {
  sigset_t pending;
  sigpending(&pending);
  sigemptyset(&ours_);
  for (const int number : {SIGPIPE, SIGXFSZ}) {
    if (sigismember(&pending, number) == 0) sigaddset(&ours_, number);
  }
  pthread_sigmask(SIG_BLOCK, &ours_, &previous_);
}

WriteSignalsSwallowed::~WriteSignalsSwallowed() {
  const NoCancel no_cancel;
  const int saved_errno = errno;
  const timespec at_once{};
  while (sigtimedwait(&ours_, nullptr, &at_once) > 0) {
  }
  pthread_sigmask(SIG_SETMASK, &previous_, nullptr);
  errno = saved_errno;
}

}  // namespace verbena
