// What the software device offers. docs/limits.md states these.
#pragma once

#include <cstddef>
#include <cstdint>

namespace verbena::soft {

// The other numbers serve XRC, and rest between uses.
inline constexpr int kMaxQueuePairs = 16'000;
inline constexpr int kMaxRequests = 16'384;
inline constexpr int kMaxScatterEntries = 30;
inline constexpr std::uint32_t kMaxInlineSize = 512;
inline constexpr int kMaxCompletions = (1 << 22) - 1;
inline constexpr int kMaxRegions = 1 << 19;  // And as many windows.
inline constexpr int kMaxOtherObjects = 1 << 20;
inline constexpr int kMaxGroups = 256;  // Each holds a descriptor.
inline constexpr int kMaxGroupMembers = 256;
inline constexpr std::size_t kDeviceMemorySize = 1 << 20;
inline constexpr int kCompletionVectors = 4;
inline constexpr int kGidTableSize = 8;

}  // namespace verbena::soft
