#include "transport/send_queue.h"

#include <algorithm>
#include <bit>

namespace verbena::transport {

Result<void> SendQueue::allocate(const ibv_qp_cap& capacities, bool routed,
                                 ProtectionDomain* lender) {
  const std::size_t data_size =
      std::max({capacities.max_send_sge * sizeof(ibv_sge), std::size_t{capacities.max_inline_data},
                sizeof(Binding)});
  set_capacity(capacities.max_send_wr);
  mask_ = std::bit_ceil(capacity()) - 1;
  data_offset_ = sizeof(SendEntry) + (routed ? sizeof(wire::Routing) : 0);
  stride_ = static_cast<std::uint32_t>(data_offset_ + (data_size + 15) / 16 * 16);
  const std::size_t size = capacity() == 0 ? 0 : std::size_t{mask_ + 1} * stride_;
  return QueueMemory::allocate(lender, Kind::kQueuePair, size).map([&](QueueMemory memory) {
    memory_ = std::move(memory);
  });
}

}  // namespace verbena::transport
