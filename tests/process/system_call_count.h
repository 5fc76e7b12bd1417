// Counting the system calls of one thread, however they are made.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

namespace verbena::test {

// Runs `warm_up` and then `work` on a new thread, and returns how many system calls `work` made.
// The kernel reports each to the calling thread, which lets it proceed; that makes them slow.
// Empty, and `work` has not run, where the kernel cannot do that.
std::optional<std::uint64_t> count_system_calls(const std::function<void()>& warm_up,
                                                const std::function<void()>& work);

}  // namespace verbena::test
