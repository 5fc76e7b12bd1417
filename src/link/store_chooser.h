// Chooses how bulk payload is written into a ring, by timing both ways.
//
// Between cores that share a cache, ordinary stores are much the faster. Between cores that do not,
// every line must be fetched from the reader and then back again, and stores that go straight to
// memory are twice as fast. Nothing tells a process which it has: a scheduler or a hypervisor
// changes that at will.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "core/clock.h"
#include "core/user_memory.h"

namespace verbena::link {

class StoreChooser {
 public:
  // For a payload that is about to be written. `now` is called once for each window of bytes.
  template <class Clock>
  Stores choose(std::size_t size, Clock now) {
    if (size < kLeastSize) return Stores::kCached;
    if ((bytes_ += size) >= kWindowBytes) end_window(now());
    return streaming_ ? Stores::kStreaming : Stores::kClaimed;
  }

 private:
  static constexpr std::size_t kLeastSize = 4 << 10;
  // A window looks slow if another program had the core, and fast if it only refilled the ring. So
  // it is several rings long, and a way is judged by the median of its last three.
  static constexpr std::size_t kWindowBytes = 1 << 20;
  static constexpr unsigned kJudgedWindows = 3;
  static constexpr unsigned kShortestStay = 4;
  static constexpr unsigned kLongestStay = 128;

  void end_window(Nanoseconds now) {
    bytes_ -= kWindowBytes;
    const Nanoseconds took = now - std::exchange(window_start_, now);
    if (--windows_left_ < kJudgedWindows) times_[windows_left_] = took;
    if (windows_left_ != 0) return;

    const auto [low, high] = std::minmax(times_[0], times_[1]);
    const Nanoseconds median = std::clamp(times_[2], low, high);
    on_trial_ = !on_trial_;
    if (on_trial_) {
      before_trial_ = median;
      streaming_ = !streaming_;
      // The first finds the lines where the other way left them.
      windows_left_ = 1 + kJudgedWindows;
      return;
    }
    // Where it makes little difference, spare the memory bus.
    const Nanoseconds streamed = streaming_ ? median : before_trial_;
    const Nanoseconds cached = streaming_ ? before_trial_ : median;
    const bool stream = streamed < cached - cached / 8;
    stay_ = stream == streaming_ ? kShortestStay : std::min(4 * stay_, kLongestStay);
    streaming_ = stream;
    windows_left_ = stay_;
  }

  std::size_t bytes_ = 0;
  bool streaming_ = false;
  bool on_trial_ = false;
  unsigned stay_ = kShortestStay;
  unsigned windows_left_ = kShortestStay;
  Nanoseconds window_start_ = 0;
  std::array<Nanoseconds, kJudgedWindows> times_{};
  Nanoseconds before_trial_ = 0;
};

}  // namespace verbena::link
