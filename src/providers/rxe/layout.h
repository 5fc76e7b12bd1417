// rxe's entries, as the kernel declares them.
#pragma once

// The kernel's header defines sockaddr_in again unless libc's came first.
#include <netinet/in.h>
// A line to keep that order.
#include <rdma/rdma_user_rxe.h>

#include <cstddef>
#include <cstdint>

namespace verbena::rxe {

// Where an entry's scatter list or inline data starts. C++ misplaces the flexible arrays of some
// versions of the header, so their offsets are not to be trusted.
template <class Entry>
inline constexpr std::size_t kDataOffset = offsetof(Entry, dma) + 6 * sizeof(std::uint32_t);

template <class Entry>
std::byte* data_of(Entry& entry) {
  return reinterpret_cast<std::byte*>(&entry) + kDataOffset<Entry>;
}

inline constexpr std::uint32_t kMaxInlineData = 512;
inline constexpr std::uint64_t kMaxLength = UINT32_MAX;  // Of all of an entry's pieces together.

}  // namespace verbena::rxe
