// Counting calls of the allocator, by any code in the process.
#pragma once

#include <cstdint>

namespace verbena::test {

// Only differences mean anything: counting may start with the first call.
std::uint64_t allocations_by_this_thread();

}  // namespace verbena::test
