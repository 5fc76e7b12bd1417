// What a process holds between two plans, which must not grow however long it runs.
#pragma once

#include <cstddef>
#include <iosfwd>

namespace verbena::test::property {

struct Footprint {
  static Footprint measure();

  // Descriptors must be equal. The rest may differ by what an allocator keeps for itself.
  [[nodiscard]] bool is_level_with(const Footprint& earlier) const;

  std::size_t descriptors = 0;
  std::size_t mappings = 0;
  std::size_t mapped_bytes = 0;  // Outside the heap, whether or not they are resident.
  std::size_t heap_bytes = 0;
  std::size_t resident_bytes = 0;
};

std::ostream& operator<<(std::ostream& out, const Footprint& footprint);

}  // namespace verbena::test::property
