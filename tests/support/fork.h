// Running part of a test in a forked child, which inherits all that the test has open.
#pragma once

#include <gtest/gtest.h>

#include <functional>

namespace verbena::test {

// `work` may use GoogleTest's assertions: they decide the result.
[[nodiscard]] testing::AssertionResult passes_in_child(const std::function<void()>& work);

}  // namespace verbena::test
