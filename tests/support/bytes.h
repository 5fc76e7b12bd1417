// Message contents as values that compare and print.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>

namespace verbena::test {

class Bytes {
 public:
  Bytes(const void* data, std::size_t size) : bytes_(static_cast<const char*>(data), size) {}

  [[nodiscard]] const char* data() const { return bytes_.data(); }
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }
  [[nodiscard]] Bytes slice(std::size_t length, std::size_t offset = 0) const;

  Bytes operator+(const Bytes& tail) const;
  bool operator==(const Bytes&) const = default;

 private:
  std::string bytes_;
};

// Never contains a zero and has no short period, so a missing or misplaced piece shows.
Bytes pattern(std::size_t length, std::uint32_t seed = 1);
Bytes zeros(std::size_t length);
Bytes word(std::uint64_t value);

std::ostream& operator<<(std::ostream& out, const Bytes& bytes);

}  // namespace verbena::test
