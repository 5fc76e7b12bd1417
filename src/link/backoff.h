// Decides whether a brief spin is worth trying, from how the last ones went.
#pragma once

#include <algorithm>
#include <cstdint>

namespace verbena::link {

class Backoff {
 public:
  [[nodiscard]] bool should_try() {
    if (to_skip_ == 0) return true;
    --to_skip_;
    return false;
  }
  // One miss costs nothing; a run of them leaves one try in 256.
  void record(bool paid_off) {
    to_skip_ = paid_off ? 0 : penalty_;
    penalty_ = paid_off ? 0 : std::min(2 * penalty_ + 1, 255U);
  }

 private:
  unsigned to_skip_ = 0;
  unsigned penalty_ = 0;
};

}  // namespace verbena::link
