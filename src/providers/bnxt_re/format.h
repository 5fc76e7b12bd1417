// What the adapter reads and writes in memory, with fixed-size entries. The kernel's roce_hsi.h
// defines it. Every field is little-endian.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>

namespace verbena::bnxt_re {

template <std::unsigned_integral T>
class Little {
 public:
  Little() = default;
  constexpr Little(T value) : stored_(convert(value)) {}  // NOLINT(*-explicit-*): a plain field.
  [[nodiscard]] constexpr T value() const { return convert(stored_); }

 private:
  static constexpr T convert(T value) {
    if constexpr (std::endian::native == std::endian::little) return value;
    return static_cast<T>(__builtin_bswap64(value) >> (64 - 8 * sizeof(T)));
  }
  T stored_;
};
using Le16 = Little<std::uint16_t>;
using Le32 = Little<std::uint32_t>;
using Le64 = Little<std::uint64_t>;

// --- Requests. An entry is eight slots: two of header, then a scatter list or inline data. ---

inline constexpr std::uint32_t kSlotBytes = 16;
inline constexpr std::uint32_t kHeaderSlots = 2;
inline constexpr std::uint32_t kEntrySlots = 8;
inline constexpr std::uint32_t kMaxScatter = kEntrySlots - kHeaderSlots;
inline constexpr std::uint32_t kMaxInline = kMaxScatter * kSlotBytes;

enum class RequestType : std::uint8_t {
  kSend = 0x00,
  kSendWithImmediate = 0x01,
  kSendWithInvalidate = 0x02,
  kWrite = 0x04,
  kWriteWithImmediate = 0x05,
  kRead = 0x06,
  kCompareSwap = 0x08,
  kFetchAdd = 0x0b,
  kReceive = 0x80,
};

enum RequestFlag : std::uint8_t {
  kSignaled = 0x01,
  kFenced = 0x04,
  kSolicited = 0x08,
  kInlineData = 0x10,
};

struct RequestHeader {
  RequestType type;
  std::uint8_t flags;
  std::uint8_t slots;  // In use, with the header's.
  std::uint8_t reserved;
  Le32 key;  // Immediate data, the key to invalidate, or an atomic's remote key.
  // By type:            words[0]               words[1]                   words[2]
  //   send              length, Q_Key << 32    QP, address handle << 32
  //   write and read    length                 remote address             remote key
  //   atomic            remote address         swap value or addend       compare value
  //   receive           the entry's own index
  std::array<Le64, 3> words;
};

struct ScatterSlot {
  Le64 address;
  Le32 key;
  Le32 length;
};

struct RequestEntry {
  RequestHeader header;
  std::array<ScatterSlot, kMaxScatter> body;
};
static_assert(sizeof(RequestHeader) == kHeaderSlots * kSlotBytes && sizeof(RequestEntry) == 128);

inline constexpr std::uint32_t kQpNumberMask = 0xff'ffff;
inline constexpr std::uint32_t kAddressIdMask = 0xf'ffff;

// --- The table after an RC send ring, in which a retransmission finds the request for a PSN. ---

inline constexpr std::uint32_t kPsnMask = 0xff'ffff;

enum class TableFormat : std::uint8_t {
  kNone,
  kPsn,      // A word for each entry: first PSN:24, request type:8, next PSN:24.
  kWidePsn,  // The same word, then one with the entry's first slot:16.
  kMsn,      // A word for each message: first PSN:24, next PSN:24, first slot:16.
};

// --- Completions. ---

enum class CompletionType : std::uint8_t {
  kSend = 0,
  kConnectedReceive = 1,
  kDatagramReceive = 2,
  kTerminal = 14,  // The QP is in error, and writes nothing more to this queue.
};

enum ReceiveFlag : std::uint16_t {
  kHasImmediate = 0x2,
  kHasInvalidate = 0x4,  // This and the next only on a connected QP.
  kWasWrite = 0x8,
};

struct CompletionEntry {
  // By type:            words[0]                   words[1]                 words[2]
  //   send, terminal    QP tag                     next send index:16
  //   receive           length, key << 32          QP tag                   UD: source QP << 48
  std::array<Le64, 3> words;
  std::uint8_t type_and_phase;  // From the low bit: phase:1 type:4.
  std::uint8_t status;
  Le16 flags;
  Le32 receive_index;  // 20 bits. On UD the top byte is that of the source QP.

  [[nodiscard]] CompletionType type() const { return CompletionType((type_and_phase >> 1) & 0xf); }
  [[nodiscard]] bool is_receive() const {
    return type() == CompletionType::kConnectedReceive ||
           type() == CompletionType::kDatagramReceive;
  }
  [[nodiscard]] std::uint64_t tag() const { return (is_receive() ? words[1] : words[0]).value(); }
  void set_tag(std::uint64_t tag) { (is_receive() ? words[1] : words[0]) = tag; }
};
static_assert(sizeof(CompletionEntry) == 32 && offsetof(CompletionEntry, type_and_phase) == 24);

inline constexpr std::uint32_t kReceiveIndexMask = 0xf'ffff;
inline constexpr std::uint32_t kDatagramLengthMask = 0x3fff;
inline constexpr std::uint16_t kNoSendIndex = 0xffff;  // In a terminal completion.

}  // namespace verbena::bnxt_re
