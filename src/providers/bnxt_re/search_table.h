// The table after an RC send ring. The adapter numbers packets by itself, but relies on this to
// find the request that a PSN belongs to when it has to send it again.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "providers/bnxt_re/format.h"

namespace verbena::bnxt_re {

class SearchTable {
 public:
  static std::size_t bytes(TableFormat format, std::uint32_t depth) {
    switch (format) {
      case TableFormat::kPsn:
        return depth * sizeof(Le64);
      case TableFormat::kWidePsn:
        return depth * (2 * sizeof(Le64));
      case TableFormat::kMsn:
        // Rows are one word, but the kernel pins room for two.
        return std::bit_ceil(depth) * (2 * sizeof(Le64));
      case TableFormat::kNone:
        break;
    }
    return 0;
  }

  SearchTable(TableFormat format, void* memory, std::uint32_t depth)
      : words_(static_cast<Le64*>(memory)),
        message_mask_(std::bit_ceil(depth) - 1),
        format_(format) {}

  void set_mtu(std::uint32_t bytes) {
    mtu_shift_ = static_cast<std::uint8_t>(std::countr_zero(bytes));
  }
  void set_next_psn(std::uint32_t psn) { staged_.psn = posted_.psn = psn & kPsnMask; }
  void reset() { staged_ = posted_ = {}; }

  // For the request in entry `index` of the ring.
  void stage(std::uint32_t index, RequestType type, std::uint32_t length) {
    const std::uint64_t first = staged_.psn;
    const std::uint32_t packets = length == 0 ? 1 : ((length - 1) >> mtu_shift_) + 1;
    staged_.psn = (staged_.psn + packets) & kPsnMask;
    const std::uint64_t next = staged_.psn;
    const std::uint64_t slot = static_cast<std::uint16_t>(index * kEntrySlots);
    const std::uint64_t psn_word =
        first | std::uint64_t{static_cast<std::uint8_t>(type)} << 24 | next << 32;
    switch (format_) {
      case TableFormat::kPsn:
        words_[index] = psn_word;
        break;
      case TableFormat::kWidePsn:
        words_[std::size_t{2} * index] = psn_word;
        words_[std::size_t{2} * index + 1] = slot;
        break;
      case TableFormat::kMsn:
        words_[staged_.message++ & message_mask_] = first | next << 24 | slot << 48;
        break;
      case TableFormat::kNone:
        break;
    }
  }
  void commit() { posted_ = {staged_.psn, staged_.message}; }
  void discard() { staged_ = posted_; }

 private:
  // Whole words, or commit() loads both at once and waits for stage()'s two stores.
  struct Next {
    std::uint64_t psn = 0;
    std::uint64_t message = 0;
  };

  Le64* words_;
  Next staged_;
  Next posted_;
  std::uint32_t message_mask_;
  std::uint8_t mtu_shift_ = 0;
  TableFormat format_;
};

}  // namespace verbena::bnxt_re
