// The adapter's statuses as the program sees them.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "providers/cxgb4/layout.h"

namespace verbena::cxgb4 {

inline constexpr std::uint8_t kFlushed = 0x0c;
inline constexpr std::uint8_t kOutOfSequence = 0x18;
// Ours, and so beyond the adapter's five bits. The low four hold the opcode.
inline constexpr std::uint8_t kUnknownOpcode = 0x20;

// Sets `status` and `vendor_err`, and makes the reason this thread's last error.
[[gnu::cold]] void mark_failed(ibv_wc& completion, std::uint8_t status);
// Explains a failure that ends no request, such as a peer's write with a bad key.
[[gnu::cold]] void explain_incoming_failure(const CompletionEntry& entry);

}  // namespace verbena::cxgb4
