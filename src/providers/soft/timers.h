// Deadlines, behind one descriptor that becomes readable at the earliest.
#pragma once

#include <queue>
#include <vector>

#include "core/clock.h"
#include "core/descriptor.h"
#include "core/spin_lock.h"

namespace verbena::soft {

class Timers {
 public:
  // An owner is a QP's number or one of these, which are in slot 0 and so are no QP's.
  static constexpr std::uint32_t kManagement = 1;
  static constexpr std::uint32_t kFaults = 2;

  Result<void> open();
  [[nodiscard]] int descriptor() const { return timerfd_.get(); }
  void close_after_fork() { timerfd_.close(); }

  // There is no cancelling: an owner ignores a call that it no longer needs.
  void add(Nanoseconds deadline, std::uint32_t owner);
  std::vector<std::uint32_t> take_due();

 private:
  using Timer = std::pair<Nanoseconds, std::uint32_t>;
  void set_descriptor();

  Descriptor timerfd_;
  SpinLock lock_;  // A leaf.
  std::priority_queue<Timer, std::vector<Timer>, std::greater<>> timers_;
};

}  // namespace verbena::soft
