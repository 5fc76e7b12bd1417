#include "support/bytes.h"

#include <algorithm>
#include <ostream>
#include <string_view>

namespace verbena::test {

Bytes Bytes::slice(std::size_t length, std::size_t offset) const {
  const std::string part = bytes_.substr(offset, length);
  return {part.data(), part.size()};
}

Bytes Bytes::operator+(const Bytes& tail) const {
  Bytes joined = *this;
  joined.bytes_ += tail.bytes_;
  return joined;
}

Bytes pattern(std::size_t length, std::uint32_t seed) {
  std::string bytes(length, '\0');
  std::uint32_t state = seed * 0x9e3779b9U;
  for (char& byte : bytes) {
    state = state * 1664525U + 1013904223U;
    byte = static_cast<char>((state >> 24U) | 1U);
  }
  return {bytes.data(), length};
}

Bytes zeros(std::size_t length) { return {std::string(length, '\0').data(), length}; }

Bytes word(std::uint64_t value) { return {&value, sizeof(value)}; }

std::ostream& operator<<(std::ostream& out, const Bytes& bytes) {
  constexpr std::size_t kShown = 16;
  const std::string_view all(bytes.data(), bytes.size());
  out << all.size() << " bytes, " << std::count(all.begin(), all.end(), '\0') << " of them zero, "
      << std::hex << "hash " << std::hash<std::string_view>{}(all) << ":";
  for (const char byte : all.substr(0, kShown)) out << ' ' << (byte & 0xff);
  return out << std::dec << (all.size() > kShown ? " ..." : "");
}

}  // namespace verbena::test
