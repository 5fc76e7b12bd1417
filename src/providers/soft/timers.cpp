#include "providers/soft/timers.h"

#include <sys/timerfd.h>

namespace verbena::soft {

Result<void> Timers::open() {
  return Descriptor::adopt(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK),
                           "create a timer")
      .map([&](Descriptor timerfd) { timerfd_ = std::move(timerfd); });
}

// Setting it also makes it unreadable again.
void Timers::set_descriptor() {
  const itimerspec setting{.it_value = to_timespec(timers_.empty() ? 0 : timers_.top().first)};
  timerfd_settime(timerfd_.get(), TFD_TIMER_ABSTIME, &setting, nullptr);
}

void Timers::add(Nanoseconds deadline, std::uint32_t owner) {
  const Locked locked(lock_);
  timers_.emplace(deadline, owner);
  if (timers_.top().first == deadline) set_descriptor();
}

std::vector<std::uint32_t> Timers::take_due() {
  std::vector<std::uint32_t> due;
  const Nanoseconds now = read_clock();
  const Locked locked(lock_);
  for (; !timers_.empty() && timers_.top().first <= now; timers_.pop()) {
    due.push_back(timers_.top().second);
  }
  set_descriptor();
  return due;
}

}  // namespace verbena::soft
