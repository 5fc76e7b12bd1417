// The model reads and writes fields by offset, so that it shares no structure with a provider.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

namespace verbena::model::chelsio {

using Bytes = std::span<std::byte>;

template <class T>
T big_endian_at(std::span<const std::byte> bytes, std::size_t offset) {
  std::uint64_t value = 0;
  for (const std::byte byte : bytes.subspan(offset, sizeof(T))) {
    value = value << 8 | std::to_integer<unsigned>(byte);
  }
  return static_cast<T>(value);
}

template <class T>
void put_big_endian(Bytes bytes, std::size_t offset, T value) {
  for (std::size_t at = 0; at < sizeof(T); ++at) {
    bytes[offset + at] = static_cast<std::byte>(value >> 8 * (sizeof(T) - 1 - at));
  }
}

template <class T>
T native_at(std::span<const std::byte> bytes, std::size_t offset) {
  T value{};
  std::memcpy(&value, &bytes[offset], sizeof value);
  return value;
}

template <class T>
void put_native(Bytes bytes, std::size_t offset, T value) {
  std::memcpy(&bytes[offset], &value, sizeof value);
}

// The byte of a ring's status entry through which the kernel says "flush".
inline constexpr std::size_t kErrorByte = 12;

}  // namespace verbena::model::chelsio
