// The answer of ibv_query_qp_data_in_order.
#pragma once

#include <cstdint>

#include "core/arguments.h"
#include "core/queue_pair.h"

namespace verbena {

inline Result<int> query_data_order(const QueuePair& queue_pair, unsigned opcode,
                                    std::uint32_t flags) {
  VERBENA_TRY(check_known_bits(flags, kInOrderReturnCaps | kInOrderDeviceOnly, "flags"));
#if !defined(__x86_64__) && !defined(__i386__)
  // Other processors may reorder the program's own loads, whatever the device does.
  if ((flags & kInOrderDeviceOnly) == 0) return 0;
#endif
  if (!queue_pair.places_in_order(opcode)) return 0;
  constexpr int kWholeMessage = 1;
  constexpr int kEach128Bytes = 2;
  return (flags & kInOrderReturnCaps) != 0 ? kWholeMessage | kEach128Bytes : 1;
}

}  // namespace verbena
