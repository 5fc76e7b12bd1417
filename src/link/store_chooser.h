// Chooses how bulk payload is written into a ring, by timing both ways.
//
// Between cores that share a cache, ordinary stores are much the faster. Between cores that do not,
// every line must be fetched from the reader and then back again, and stores that go straight to
// memory are twice as fast. Nothing tells a process which it has: a scheduler or a hypervisor
// changes that at will.
#pragma once

#include <algorithm>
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
    return streaming_ ? Stores::kStreaming : Stores::kCached;
  }

 private:
  static constexpr std::size_t kLeastSize = 4 << 10;
  static constexpr std::size_t kWindowBytes = 512 << 10;
  // A way is judged by the best of its last windows, since others' use of the core only adds time.
  static constexpr unsigned kJudgedWindows = 3;
  static constexpr unsigned kShortestStay = 4;
  static constexpr unsigned kLongestStay = 256;

  void end_window(Nanoseconds now) {
    bytes_ -= kWindowBytes;
    const Nanoseconds took = now - std::exchange(window_start_, now);
    if (--windows_left_ < kJudgedWindows) best_ = std::min(best_, took);
    if (windows_left_ != 0) return;

    const Nanoseconds best = std::exchange(best_, kNoDeadline);
    on_trial_ = !on_trial_;
    if (on_trial_) {
      best_before_trial_ = best;
      streaming_ = !streaming_;
      windows_left_ = kJudgedWindows;
      return;
    }
    // Where it makes little difference, spare the memory bus.
    const Nanoseconds streamed = streaming_ ? best : best_before_trial_;
    const Nanoseconds cached = streaming_ ? best_before_trial_ : best;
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
  Nanoseconds best_ = kNoDeadline;
  Nanoseconds best_before_trial_ = 0;
};

}  // namespace verbena::link
