// A number as the network stores it: N bytes at any alignment, converted only when asked.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace verbena::wire {

template <std::size_t N>
class BigEndian {
 public:
  using Value = std::conditional_t<(N > 4), std::uint64_t, std::uint32_t>;

  constexpr BigEndian() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): headers are written as lists of numbers.
  constexpr BigEndian(Value value) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < N; ++i) {
      bytes_[i] = static_cast<std::uint8_t>(value >> (8 * (N - 1 - i)));
    }
  }

  [[nodiscard]] constexpr Value get() const {
    Value value = 0;
#pragma GCC unroll 8
    for (std::size_t i = 0; i < N; ++i) value |= Value{bytes_[i]} << (8 * (N - 1 - i));
    return value;
  }

 private:
  std::array<std::uint8_t, N> bytes_{};
};

// These two move `at` past a field or a header, which may lie at any alignment.
template <class T>
void put_field(std::byte*& at, const T& field) {
  std::memcpy(at, &field, sizeof field);
  at += sizeof field;
}

template <class T>
T take_field(const std::byte*& at) {
  T field;
  std::memcpy(&field, at, sizeof field);
  at += sizeof field;
  return field;
}

}  // namespace verbena::wire
