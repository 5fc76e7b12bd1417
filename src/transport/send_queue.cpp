#include "transport/send_queue.h"

#include <algorithm>
#include <bit>
#include <limits>

namespace verbena::transport {

Result<void> SendQueue::allocate(const ibv_qp_cap& capacities, bool routed,
                                 ProtectionDomain* lender) {
  const std::size_t data_size =
      std::max({capacities.max_send_sge * sizeof(ibv_sge), std::size_t{capacities.max_inline_data},
                sizeof(Binding)});
  capacity_ = capacities.max_send_wr;
  mask_ = std::bit_ceil(capacity_) - 1;
  data_offset_ = sizeof(SendEntry) + (routed ? sizeof(wire::Routing) : 0);
  stride_ = static_cast<std::uint32_t>(data_offset_ + (data_size + 15) / 16 * 16);
  const std::size_t size = capacity_ == 0 ? 0 : std::size_t{mask_ + 1} * stride_;
  return QueueMemory::allocate(lender, Kind::kQueuePair, size).map([&](QueueMemory memory) {
    memory_ = std::move(memory);
  });
}

SendEntry& SendQueue::stage(const SendRequest& request, bool signals_all) {
  const ibv_send_wr& wr = request.wr;
  SendEntry& entry = at(staged_++);
  entry.wr_id = wr.wr_id;
  entry.length = static_cast<std::uint32_t>(
      std::min<std::uint64_t>(request.length, std::numeric_limits<std::uint32_t>::max()));
  entry.immediate = wr.imm_data;
  entry.code = static_cast<std::uint8_t>(request.code);
  entry.flags = static_cast<std::uint8_t>(
      (wr.send_flags & (IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED)) |
      (signals_all ? IBV_SEND_SIGNALED : 0) | (request.is_inline ? IBV_SEND_INLINE : 0));
  if (wire::is_atomic(request.opcode.operation)) {
    const auto& atomic = wr.wr.atomic;
    const bool swaps = request.code == IBV_WR_ATOMIC_CMP_AND_SWP;
    entry.address = atomic.remote_addr;
    entry.key = atomic.rkey;
    entry.operands = {swaps ? atomic.swap : atomic.compare_add, swaps ? atomic.compare_add : 0};
  } else {
    entry.address = wr.wr.rdma.remote_addr;
    entry.key = wr.wr.rdma.rkey;
  }

  entry.sge_count = request.is_inline ? 0 : static_cast<std::uint8_t>(request.data.size());
  std::byte* data = inline_data(entry);
  for (const ibv_sge& piece : request.data) {
    if (!request.is_inline) {
      std::memcpy(data, &piece, sizeof piece);
      data += sizeof piece;
    } else if (piece.length != 0) {
      copy_bytes(data, reinterpret_cast<const std::byte*>(piece.addr), piece.length);
      data += piece.length;
    }
  }
  return entry;
}

}  // namespace verbena::transport
