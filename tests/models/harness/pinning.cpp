// The kernel pins whatever is mapped, so a ring that is too short would usually get away with the
// pages of its neighbour. Here it must lie within what one call of mmap gave.
#include <array>
#include <atomic>

#include "harness/kernel.h"

namespace verbena::model {
namespace {

struct AnonymousMapping {
  std::atomic<std::uintptr_t> start;
  std::atomic<std::size_t> size;
};

// Only the latest, since a provider maps a ring just before it names it. No lock or allocation: a
// sanitizer that is starting up calls mmap.
constinit std::array<AnonymousMapping, 256> latest_mappings{};
constinit std::atomic<std::size_t> mappings_made{0};

}  // namespace

void note_anonymous_mapping(const void* start, std::size_t size) {
  AnonymousMapping& mapping = latest_mappings[mappings_made++ % latest_mappings.size()];
  mapping.start = reinterpret_cast<std::uintptr_t>(start);
  mapping.size = (size + kPageSize - 1) / kPageSize * kPageSize;
}

std::byte* pin(std::uint64_t address, std::size_t size) {
  const std::size_t made = mappings_made;
  for (std::size_t age = 1; age <= latest_mappings.size(); ++age) {
    const AnonymousMapping& mapping = latest_mappings[(made - age) % latest_mappings.size()];
    const std::uint64_t offset = address - mapping.start;
    if (offset >= mapping.size) continue;
    if (size > mapping.size - offset) break;
    return reinterpret_cast<std::byte*>(address);  // NOLINT(*-int-to-ptr)
  }
  throw Refusal{EFAULT};
}

}  // namespace verbena::model
