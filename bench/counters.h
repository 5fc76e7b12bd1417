// Counting what the data path must not do.
#pragma once

#include <cstdint>
#include <functional>

namespace verbena::bench {

// Each counter runs `work` twice and counts the second run, leaving out what is done only once.

// Calls of malloc and its kin by any thread of this process, and so of operator new too.
std::uint64_t count_allocations(const std::function<void()>& work);

// System calls by the thread that does `work`. Each takes some microseconds longer than usual.
std::uint64_t count_system_calls(const std::function<void()>& work);

}  // namespace verbena::bench
