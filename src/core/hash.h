// A hash on which processes agree whatever their builds, as they need not on std::hash.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace verbena {

// FNV-1a.
constexpr std::uint64_t stable_hash(std::span<const std::byte> bytes) {
  std::uint64_t hash = 0xcbf2'9ce4'8422'2325;
  for (const std::byte each : bytes)
    hash = (hash ^ std::to_integer<unsigned>(each)) * 0x100'0000'01b3;
  return hash;
}

}  // namespace verbena
