// What a Chelsio T5 or T6 and its driver read and write in memory.
#pragma once

#include <endian.h>

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>

namespace verbena::cxgb4 {

// A big-endian field, at any alignment.
template <std::unsigned_integral T>
class Big {
 public:
  Big() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): it loses nothing.
  Big(T value) : bytes_(std::bit_cast<Bytes>(swapped(value))) {}
  [[nodiscard]] T get() const { return swapped(std::bit_cast<T>(bytes_)); }

 private:
  using Bytes = std::array<std::byte, sizeof(T)>;

  static T swapped(T value) {
    if constexpr (sizeof(T) == 2) return htobe16(value);
    if constexpr (sizeof(T) == 4) return htobe32(value);
    if constexpr (sizeof(T) == 8) return htobe64(value);
  }

  Bytes bytes_;
};

// A request starts on a slot, is measured in units, and may wrap around the ring between slots.
inline constexpr std::size_t kSlotSize = 64;
inline constexpr std::size_t kUnitSize = 16;
inline constexpr std::uint32_t kSlotsPerSend = 5;
inline constexpr std::uint32_t kSlotsPerReceive = 2;

enum class Work : std::uint8_t { kWrite = 0x14, kSend = 0x15, kRead = 0x16, kReceive = 0x17 };

// RDMAP's opcodes (RFC 5040), and then Chelsio's own. Completions have four bits for one.
enum class Message : std::uint8_t {
  kWrite = 0,
  kReadRequest = 1,
  kReadResponse = 2,
  kSend = 3,
  kSendInvalidate = 4,
  kSendSolicited = 5,
  kSendSolicitedInvalidate = 6,
  kTerminate = 7,
  kWriteImmediate = 8,
};

inline constexpr std::uint8_t kCompletionFlag = 0x01;
inline constexpr std::uint8_t kSolicitedFlag = 0x04;
inline constexpr std::uint8_t kReadFenceFlag = 0x08;
inline constexpr std::uint8_t kImmediateFlag = 0x40;

struct EntryHeader {
  Work work;
  std::uint8_t flags;
  std::uint16_t index;  // In our byte order, since the adapter only hands it back.
  std::uint8_t reserved[3];
  std::uint8_t units;
};

// A header and a send's or write's fields are followed by InlineData or a ScatterList.
struct SendFields {
  Big<std::uint32_t> message;
  Big<std::uint32_t> invalidate_key;
  Big<std::uint32_t> length;
  std::uint32_t reserved[3];
};

struct WriteFields {
  std::uint32_t immediate;  // As the program gave it.
  std::uint32_t reserved;
  Big<std::uint32_t> length;
  Big<std::uint32_t> remote_key;
  Big<std::uint64_t> remote_address;
};

struct ReadFields {
  std::uint64_t reserved;
  Big<std::uint32_t> local_key;
  Big<std::uint64_t> local_address;
  Big<std::uint32_t> length;
  Big<std::uint32_t> remote_key;
  Big<std::uint64_t> remote_address;
  std::uint32_t padding;
};

struct InlineData {
  std::uint8_t tag = 0x81;
  std::uint8_t reserved[3]{};
  Big<std::uint32_t> length;
};

struct ScatterList {
  std::uint8_t tag = 0x83;
  std::uint8_t reserved = 0;
  Big<std::uint16_t> count;
  std::uint32_t padding = 0;
};

struct ScatterEntry {
  Big<std::uint32_t> key;
  Big<std::uint32_t> length;
  Big<std::uint64_t> address;
};

static_assert(sizeof(EntryHeader) == 8 && sizeof(InlineData) == 8 && sizeof(ScatterList) == 8);
static_assert(sizeof(SendFields) == 24 && sizeof(WriteFields) == 24 && sizeof(ReadFields) == 40);

inline constexpr std::uint32_t kMaxInline =
    kSlotsPerSend * kSlotSize - sizeof(EntryHeader) - sizeof(SendFields) - sizeof(InlineData);
inline constexpr std::uint32_t kMaxSendPieces = kMaxInline / sizeof(ScatterEntry);
inline constexpr std::uint32_t kMaxReceivePieces = 4;

// The key of the read with which the kernel opens a connection, and one for reads of no bytes.
inline constexpr std::uint32_t kSetupReadKey = 1;
inline constexpr std::uint32_t kEmptyReadKey = 2;

struct CompletionEntry {
  [[nodiscard]] std::uint32_t qp_number() const { return header.get() >> 12; }
  [[nodiscard]] std::uint8_t status() const { return header.get() >> 5 & 0x1f; }
  [[nodiscard]] bool is_outgoing() const { return (header.get() & 0x10) != 0; }
  [[nodiscard]] Message message() const { return static_cast<Message>(header.get() & 0xf); }

  Big<std::uint32_t> header;
  Big<std::uint32_t> length;
  Big<std::uint32_t> key;
  union {
    Big<std::uint32_t> sequence_number;  // Of an incoming message, from 1.
    std::uint16_t halves[2];             // The second is an outgoing request's index.
  };
  std::uint32_t immediate;
  std::uint32_t reserved[9];
  std::uint64_t stamp;  // Big-endian: the generation in the top bit, and a time. Written last.
};
static_assert(sizeof(CompletionEntry) == 64 && offsetof(CompletionEntry, stamp) == 56);

// Each ring is followed by a status entry. The kernel sets this byte of it in a failed QP's receive
// ring, and then in its CQs.
inline constexpr std::size_t kErrorByte = 12;

}  // namespace verbena::cxgb4
