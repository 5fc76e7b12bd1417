#include "support/fork.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include "support/require.h"
#include "support/wait.h"

namespace verbena::test {

testing::AssertionResult passes_in_child(const std::function<void()>& work) {
  std::fflush(nullptr);
  const pid_t child = require_system(fork(), "fork");
  if (child == 0) {
    alarm(kDeadline.count());
    try {
      work();
    } catch (const std::exception& error) {
      ADD_FAILURE() << error.what();
    }
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = 0;
  require_system(waitpid(child, &status, 0), "waitpid");
  return testing::AssertionResult(status == 0) << "wait status " << status;
}

}  // namespace verbena::test
