#include "property/footprint.h"

#include <malloc.h>

#include <fstream>
#include <string>

#include "support/build_kind.h"
#include "support/procfs.h"

namespace verbena::test::property {

Footprint Footprint::measure() {
  Footprint footprint{.descriptors = open_descriptors().size()};
  if (kUnderSanitizer) return footprint;  // It holds on to memory that has been freed.
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    ++footprint.mappings;
    if (line.ends_with("[heap]")) continue;
    const std::string end = line.substr(line.find('-') + 1);
    footprint.mapped_bytes += std::stoull(end, nullptr, 16) - std::stoull(line, nullptr, 16);
  }
  malloc_trim(0);
  const struct mallinfo2 heap = mallinfo2();
  footprint.heap_bytes = heap.uordblks + heap.hblkhd;
  footprint.resident_bytes = test::resident_bytes();
  return footprint;
}

bool Footprint::is_level_with(const Footprint& earlier) const {
  constexpr std::size_t kKib = 1024;
  return descriptors == earlier.descriptors && mappings <= earlier.mappings + 8 &&
         mapped_bytes <= earlier.mapped_bytes + 1024 * kKib &&
         heap_bytes <= earlier.heap_bytes + 1024 * kKib &&
         resident_bytes <= earlier.resident_bytes + 4096 * kKib;
}

std::ostream& operator<<(std::ostream& out, const Footprint& footprint) {
  return out << footprint.descriptors << " descriptors, " << footprint.mappings << " mappings of "
             << footprint.mapped_bytes / 1024 << " KiB, " << footprint.heap_bytes / 1024
             << " KiB of heap, " << footprint.resident_bytes / 1024 << " KiB resident";
}

}  // namespace verbena::test::property
