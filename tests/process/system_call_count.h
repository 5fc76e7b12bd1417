// Counting the system calls of one thread, however they are made.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>

namespace verbena::test {

using SystemCallCount = std::atomic<std::uint64_t>;

// Runs `work` on a new thread. The kernel reports each of its system calls to the calling thread,
// which counts it and lets it proceed. False, without running it, where the kernel cannot do that.
bool run_counting_system_calls(const std::function<void(const SystemCallCount&)>& work);

}  // namespace verbena::test
