// A closed pipe or a limit on file size must not end the program with a signal of our making.
#pragma once

#include <csignal>

namespace verbena {

// For a scope in which this thread writes: the write then only fails, with EPIPE or EFBIG. A signal
// that was pending already is the program's, and stays so.
class [[nodiscard]] WriteSignalsSwallowed {
 public:
  WriteSignalsSwallowed();
  ~WriteSignalsSwallowed();
  WriteSignalsSwallowed(const WriteSignalsSwallowed&) = delete;
  WriteSignalsSwallowed& operator=(const WriteSignalsSwallowed&) = delete;

 private:
  sigset_t ours_{};
  sigset_t previous_{};
};

}  // namespace verbena
