#include "transport/receive_queue.h"

#include <bit>
#include <cstring>

namespace verbena::transport {

Result<void> ReceiveQueue::allocate(std::uint32_t capacity, std::uint32_t max_sge, DomainId domain,
                                    ProtectionDomain* lender, Kind kind) {
  max_sge_ = max_sge;
  stride_ = sizeof(PostedReceive) + std::max(max_sge, 1U) * sizeof(ibv_sge);
  domain_ = domain;
  const std::uint32_t slots = capacity == 0 ? 0 : std::bit_ceil(capacity);
  Result<QueueMemory> memory = QueueMemory::allocate(lender, kind, slots * stride_);
  if (!memory) return pass_on(memory);
  for (std::uint32_t position = claimed_; position != posted(); ++position) {
    std::memcpy(memory->data() + (position & (slots - 1)) * stride_, &at(position), stride_);
  }
  memory_ = std::move(*memory);
  mask_ = slots - 1;
  set_capacity(capacity);
  return {};
}

}  // namespace verbena::transport
