// The modelled adapter's view of the rings. It reads bytes at the offsets that the kernel's
// roce_hsi.h gives, and shares nothing with the provider that it checks.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "harness/adapter.h"

namespace verbena::model::broadcom {

enum class Chip : std::uint8_t { kFirst, kP5, kP7 };

inline std::uint64_t load(const std::byte* from, int bytes) {
  std::uint64_t value = 0;
  while (bytes-- > 0) value = value << 8 | std::to_integer<std::uint64_t>(from[bytes]);
  return value;
}
inline std::uint32_t load32(const std::byte* from) {
  return static_cast<std::uint32_t>(load(from, 4));
}
inline void store(std::byte* to, int bytes, std::uint64_t value) {
  for (int at = 0; at < bytes; ++at) to[at] = static_cast<std::byte>(value >> (8 * at));
}

// A ring in the program's memory. The counts never wrap.
struct Ring {
  std::byte* start = nullptr;
  std::uint32_t depth = 0;
  std::uint64_t produced = 0;
  std::uint64_t consumed = 0;

  [[nodiscard]] std::byte* at(std::uint64_t count, std::size_t stride) const {
    return start + count % depth * stride;
  }
  // The first count from `since` on that a doorbell's index and lap bit can mean.
  [[nodiscard]] std::uint64_t count_of(std::uint64_t doorbell, std::uint64_t since) const;
};

// A send or receive entry.
class Request {
 public:
  static constexpr std::size_t kBytes = 128;
  enum Type : std::uint8_t {
    kSend = 0,
    kSendImmediate = 1,
    kSendInvalidate = 2,
    kWrite = 4,
    kWriteImmediate = 5,
    kRead = 6,
    kCompareSwap = 8,
    kFetchAdd = 11,
    kReceive = 128,
  };

  explicit Request(const std::byte* bytes) : bytes_(bytes) {}

  [[nodiscard]] std::uint64_t field(std::size_t at, int bytes) const {
    return load(bytes_ + at, bytes);
  }
  [[nodiscard]] std::uint32_t word(std::size_t at) const { return load32(bytes_ + at); }
  [[nodiscard]] Type type() const { return static_cast<Type>(bytes_[0]); }
  [[nodiscard]] bool is_send() const { return type() <= kSendInvalidate; }
  [[nodiscard]] bool is_atomic() const { return type() == kCompareSwap || type() == kFetchAdd; }
  [[nodiscard]] bool is_signaled() const { return (field(1, 1) & 0x01) != 0; }
  [[nodiscard]] bool is_solicited() const { return (field(1, 1) & 0x08) != 0; }
  [[nodiscard]] bool is_inline() const { return (field(1, 1) & 0x10) != 0; }
  [[nodiscard]] std::size_t used_bytes() const { return 16 * field(2, 1); }
  [[nodiscard]] std::uint32_t length() const { return is_atomic() ? 8 : word(8); }
  [[nodiscard]] const std::byte* body() const { return bytes_ + 32; }
  [[nodiscard]] std::uint64_t listed_length() const;

  void check_as_send(bool is_datagram) const;
  void check_as_receive(std::uint32_t index) const;
  // With zeros for what the adapter does not read.
  void record_defined(std::uint32_t qp_number, bool is_datagram) const;

 private:
  const std::byte* bytes_;
};

struct Completion {
  enum Type : std::uint8_t { kSent = 0, kReceivedRc = 1, kReceivedUd = 2, kTerminal = 14 };
  std::uint8_t type;
  std::uint8_t status = 0;
  std::uint16_t flags = 0;
  std::array<std::uint64_t, 3> words{};
  std::uint32_t last_word = 0;
  bool is_solicited = false;
};

struct CompletionRing : Ring {
  enum class Armed : std::uint8_t { kNo, kSolicited, kAll };

  Cq* cq = nullptr;
  Armed armed = Armed::kNo;
  std::unique_ptr<Memory> toggle_page;  // P7 only.

  void write(const Completion& completion);
  void rang(unsigned type, std::uint64_t doorbell);
};

struct QueuePair {
  Qp* qp = nullptr;
  std::uint64_t tag = 0;
  CompletionRing* send_cq = nullptr;
  CompletionRing* receive_cq = nullptr;
  Ring sends;
  Ring receives;
  std::uint32_t next_psn = 0;
  std::uint64_t datagrams_since_modify = 0;
  bool owes_send_completion = false;

  void rang_sends(std::uint64_t doorbell, Chip chip);
  void rang_receives(std::uint64_t doorbell);

 private:
  void check_table(Chip chip, const Request& request);
};

}  // namespace verbena::model::broadcom
