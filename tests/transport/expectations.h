// What the transport's tests share.
#pragma once

#include <gmock/gmock.h>

#include "simulated_fabric.h"

namespace verbena::simulation {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

// Ample for any exchange that needs no timer.
inline constexpr Nanoseconds kBeforeAnyTimer = 100 * kLatency;

// No two of its MTUs are alike, so a misplaced packet shows.
inline std::string long_text(std::size_t size) {
  std::string text(size, '\0');
  for (std::size_t at = 0; at < size; ++at) text[at] = static_cast<char>('a' + at % 23);
  return text;
}

inline void fill_memory(SimulatedQp& qp) {
  long_text(qp.memory.size()).copy(qp.memory.data(), qp.memory.size());
}

inline Request read_of(std::uint32_t length, std::uint64_t offset = 0) {
  return {.opcode = IBV_WR_RDMA_READ, .local = {{offset, length}}, .remote = offset};
}

// Adds to the peer's first word, and leaves what it held at `result`.
inline Request fetch_add_of(std::uint64_t amount, std::uint64_t result) {
  return {.opcode = IBV_WR_ATOMIC_FETCH_AND_ADD, .local = {{result, 8}}, .compare_add = amount};
}

}  // namespace verbena::simulation
