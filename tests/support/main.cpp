// The entry point of the test programs that use the verbs.
#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <random>
#include <span>
#include <string>

#include "support/process.h"

namespace {

// A verb that never returns is beyond the reach of deadlines, so SIGALRM ends the program. The
// last line of its output names the test.
class Watchdog : public testing::EmptyTestEventListener {
  static constexpr unsigned kSecondsPerTest = 120;
  void OnTestStart(const testing::TestInfo& /*test*/) override { alarm(kSecondsPerTest); }
};

// Keeps this run apart from other runs, and from the user's own programs and settings.
void isolate_this_run() {
  const std::string fabric =
      "test-" + std::to_string(getpid()) + "-" + std::to_string(std::random_device()());
  // NOLINTBEGIN(concurrency-mt-unsafe): there is one thread so far.
  setenv("VERBENA_FABRIC", fabric.c_str(), 1);
  unsetenv("VERBENA_QUIET");
  unsetenv("VERBENA_COUNT");
  // NOLINTEND(concurrency-mt-unsafe)
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const std::span arguments(argv, argc);
  if (verbena::test::is_started_process(arguments)) {
    return verbena::test::run_started_process(arguments);
  }
  isolate_this_run();
  testing::UnitTest::GetInstance()->listeners().Append(new Watchdog);
  return RUN_ALL_TESTS();
}
