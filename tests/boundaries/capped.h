// Tests under a cap on memory, which their processes inherit. main()'s watchdog caps their time.
#pragma once

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>

#include "support/build_kind.h"
#include "support/require.h"

namespace verbena::test {

class Capped : public testing::Test {
 protected:
  void SetUp() override {
    constexpr rlim_t kMostBytes = rlim_t{2} << 30U;
    require_system(getrlimit(RLIMIT_AS, &before_), "getrlimit");
    const rlimit cap{std::min(kMostBytes, before_.rlim_cur), before_.rlim_max};
    // A sanitizer reserves terabytes.
    if (!kUnderSanitizer) require_system(setrlimit(RLIMIT_AS, &cap), "setrlimit");
  }
  void TearDown() override { setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_{};
};

}  // namespace verbena::test
