// Posted send requests, each in a slot of one size. A slot is free again once the program has
// polled a completion at or after it.
#pragma once

#include <algorithm>
#include <limits>
#include <span>

#include "core/domains.h"
#include "core/queue_pair.h"
#include "transport/scatter_list.h"
#include "transport/work_queue.h"
#include "wire/packet.h"

namespace verbena::transport {

inline constexpr std::uint32_t kMaxMessageSize = 1U << 30;

struct SendEntry {
  std::uint64_t wr_id;
  std::uint64_t first_psn;  // Set when it starts; counted without wrapping.
  std::uint64_t address;
  wire::AtomicOperands operands;
  std::uint32_t length;  // Held at the type's largest value if the list adds up to more.
  std::uint32_t key;     // R_Key or Q_Key.
  std::uint32_t immediate;
  std::uint32_t dest_qp;  // UD only.
  std::uint8_t code;
  std::uint8_t flags;  // ibv_send_flags.
  std::uint8_t sge_count;
  wire::Operation operation;
  std::uint8_t last_flags;  // Of a message's last packet.

  [[nodiscard]] const Opcode& opcode() const { return kOpcodes[code]; }
  [[nodiscard]] bool has(ibv_send_flags flag) const { return (flags & flag) != 0; }
};
static_assert(sizeof(SendEntry) == 64);

class SendQueue : public WorkQueue {
 public:
  // `routed` makes room in each slot for a wire::Routing. `lender` may be null.
  Result<void> allocate(const ibv_qp_cap& capacities, bool routed, ProtectionDomain* lender);

  // The queue must not be full. The caller adds what only it knows: a route, or a Binding.
  SendEntry& stage(const SendRequest& request, bool signals_all);
  // Gives the next request the first slot, so that a QP with little in flight keeps to a few cache
  // lines. Under both locks, with nothing staged and every request completed.
  void rewind() { origin_ = staged(); }
  void clear() { clear_counts(); }

  [[nodiscard]] SendEntry& at(std::uint32_t position) const {
    const std::size_t slot = (position - origin_) & mask_;
    return *reinterpret_cast<SendEntry*>(memory_.data() + slot * stride_);
  }
  [[nodiscard]] wire::Routing* routing(SendEntry& entry) const {
    return data_offset_ == sizeof entry ? nullptr : reinterpret_cast<wire::Routing*>(&entry + 1);
  }
  [[nodiscard]] std::byte* inline_data(SendEntry& entry) const {
    return reinterpret_cast<std::byte*>(&entry) + data_offset_;
  }
  [[nodiscard]] std::span<ibv_sge> scatter_list(SendEntry& entry) const {
    return {reinterpret_cast<ibv_sge*>(inline_data(entry)), entry.sge_count};
  }
  [[nodiscard]] Binding& binding(SendEntry& entry) const {
    return *reinterpret_cast<Binding*>(inline_data(entry));
  }

 private:
  QueueMemory memory_;
  std::uint32_t mask_ = 0;
  std::uint32_t stride_ = 0;
  std::uint32_t data_offset_ = 0;
  std::uint32_t origin_ = 0;  // A position that has the first slot.
};

// Only what completes a receive can be solicited.
inline std::uint8_t last_flags_of(const SendRequest& request) {
  const Opcode& opcode = request.opcode;
  if ((request.wr.send_flags & IBV_SEND_SOLICITED) != 0 &&
      (opcode.operation == wire::Operation::kSend || opcode.wire_flags != 0)) [[unlikely]] {
    return wire::kLast | wire::kSolicited | opcode.wire_flags;
  }
  return wire::kLast | opcode.wire_flags;
}

inline SendEntry& SendQueue::stage(const SendRequest& request, bool signals_all) {
  const ibv_send_wr& wr = request.wr;
  const Opcode& opcode = request.opcode;
  SendEntry& entry = at(stage_one());
  entry.wr_id = wr.wr_id;
  entry.length = static_cast<std::uint32_t>(
      std::min<std::uint64_t>(request.length, std::numeric_limits<std::uint32_t>::max()));
  entry.immediate = wr.imm_data;
  entry.code = static_cast<std::uint8_t>(request.code);
  entry.flags = static_cast<std::uint8_t>(
      (wr.send_flags & (IBV_SEND_FENCE | IBV_SEND_SIGNALED | IBV_SEND_SOLICITED)) |
      (signals_all ? IBV_SEND_SIGNALED : 0) | (request.is_inline ? IBV_SEND_INLINE : 0));
  entry.operation = opcode.operation;
  entry.last_flags = last_flags_of(request);
  if (request.code == IBV_WR_ATOMIC_CMP_AND_SWP || request.code == IBV_WR_ATOMIC_FETCH_AND_ADD)
      [[unlikely]] {
    const auto& atomic = wr.wr.atomic;
    const bool swaps = request.code == IBV_WR_ATOMIC_CMP_AND_SWP;
    entry.address = atomic.remote_addr;
    entry.key = atomic.rkey;
    entry.operands = {swaps ? atomic.swap : atomic.compare_add, swaps ? atomic.compare_add : 0};
  } else {
    entry.address = wr.wr.rdma.remote_addr;
    entry.key = wr.wr.rdma.rkey;
  }

  std::byte* data = inline_data(entry);
  if (!request.is_inline) {
    entry.sge_count = static_cast<std::uint8_t>(request.data.size());
    copy_scatter_list(reinterpret_cast<ibv_sge*>(data), request.data);
    return entry;
  }
  entry.sge_count = 0;
  for (const ibv_sge& piece : request.data) {
    if (piece.length == 0) continue;
    copy_bytes(data, reinterpret_cast<const std::byte*>(piece.addr), piece.length);
    data += piece.length;
  }
  return entry;
}

}  // namespace verbena::transport
