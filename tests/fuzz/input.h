// An input, read as a series of choices. Past its end all are 0, which is always the plainest one,
// so a short input is a well-behaved peer and each mutation is one departure from that.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>

namespace verbena::fuzz {

class Input {
 public:
  explicit Input(std::span<const std::uint8_t> bytes) : rest_(bytes) {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }

  std::span<const std::uint8_t> bytes(std::size_t most) {
    const std::span<const std::uint8_t> taken = rest_.first(std::min(most, rest_.size()));
    rest_ = rest_.subspan(taken.size());
    return taken;
  }
  // Up to a NUL, which is passed over.
  std::string_view text() {
    const std::span<const std::uint8_t> taken = bytes(std::ranges::find(rest_, 0) - rest_.begin());
    byte();
    return {reinterpret_cast<const char*>(taken.data()), taken.size()};
  }
  template <class Number>
  Number number() {
    std::uint64_t value = 0;
    for (unsigned shift = 0; const std::uint8_t each : bytes(sizeof(Number))) {
      value |= std::uint64_t{each} << shift;
      shift += 8;
    }
    return static_cast<Number>(value);
  }
  std::uint8_t byte() { return number<std::uint8_t>(); }
  std::uint32_t below(std::size_t count) { return static_cast<std::uint32_t>(byte() % count); }
  bool one_in(unsigned count) { return below(count) == count - 1; }
  template <class Value>
  Value pick(std::initializer_list<Value> values) {
    return values.begin()[below(values.size())];
  }

  // Small, or next to a power of two, or anything up to 64 KiB.
  std::uint32_t size() {
    const std::uint32_t choice = byte();
    if (choice < 128) return choice;
    if (choice >= 224) return number<std::uint16_t>();
    return (16U << (choice % 12)) + (choice - 128) / 32 - 1;
  }
  // Moves a field a little, flips one of its bits, or replaces it.
  template <class Number>
  void twist(Number& field) {
    const unsigned choice = byte();
    const std::uint64_t value = field;
    field = static_cast<Number>(choice < 128   ? value + choice % 16 - 8
                                : choice < 192 ? value ^ (1ULL << (choice % (8 * sizeof field)))
                                               : number<Number>());
  }
  // How many departures to make: none half the time.
  unsigned departures() { return pick({0U, 0U, 0U, 0U, 1U, 1U, 2U, 3U}); }
  // The same for some of the first 256 bytes.
  void damage(std::span<std::byte> target) {
    for (unsigned count = departures(); count > 0 && !target.empty(); --count) {
      twist(reinterpret_cast<std::uint8_t&>(target[below(target.size())]));
    }
  }

 private:
  std::span<const std::uint8_t> rest_;
};

}  // namespace verbena::fuzz
