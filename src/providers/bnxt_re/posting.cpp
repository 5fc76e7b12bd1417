// The one encoder of requests. ibv_post_send and the work-request API both end here.
#include <endian.h>

#include <array>
#include <cstring>
#include <limits>
#include <optional>

#include "core/names.h"
#include "providers/bnxt_re/queue_pair.h"

namespace verbena::bnxt_re {
namespace {

constexpr auto kRequestTypes = [] {
  std::array<std::optional<RequestType>, kOpcodes.size()> table{};
  table[IBV_WR_SEND] = RequestType::kSend;
  table[IBV_WR_SEND_WITH_IMM] = RequestType::kSendWithImmediate;
  table[IBV_WR_SEND_WITH_INV] = RequestType::kSendWithInvalidate;
  table[IBV_WR_RDMA_WRITE] = RequestType::kWrite;
  table[IBV_WR_RDMA_WRITE_WITH_IMM] = RequestType::kWriteWithImmediate;
  table[IBV_WR_RDMA_READ] = RequestType::kRead;
  table[IBV_WR_ATOMIC_CMP_AND_SWP] = RequestType::kCompareSwap;
  table[IBV_WR_ATOMIC_FETCH_AND_ADD] = RequestType::kFetchAdd;
  return table;
}();

constexpr std::uint32_t kAtomicOpcodes =
    1U << IBV_WR_ATOMIC_CMP_AND_SWP | 1U << IBV_WR_ATOMIC_FETCH_AND_ADD;
constexpr std::uint32_t kMaxLength = std::numeric_limits<std::uint32_t>::max();
constexpr std::uint32_t kDatagramsBeforeStall = 1U << 22;

bool is_split_atomic(const SendRequest& request) {
  return (kAtomicOpcodes >> request.code & 1) != 0 && request.data.size() != 1;
}

std::uint8_t request_flags(const SendRequest& request, bool signaled) {
  const unsigned flags = request.wr.send_flags;
  return static_cast<std::uint8_t>(
      (signaled ? kSignaled : 0) | ((flags & IBV_SEND_FENCE) != 0 ? kFenced : 0) |
      ((flags & IBV_SEND_SOLICITED) != 0 ? kSolicited : 0) | (request.is_inline ? kInlineData : 0));
}

// Each returns the number of slots that the entry then uses.
std::uint8_t put_scatter_list(RequestEntry& entry, std::span<const ibv_sge> list) {
  ScatterSlot* slot = entry.body.data();
  for (const ibv_sge& piece : list) *slot++ = {piece.addr, piece.lkey, piece.length};
  return static_cast<std::uint8_t>(kHeaderSlots + list.size());
}

std::uint8_t put_inline_data(RequestEntry& entry, const SendRequest& request) {
  auto* next = reinterpret_cast<std::byte*>(entry.body.data());
  for (const ibv_sge& piece : request.data) {
    if (piece.length == 0) continue;  // Its address may be null.
    // NOLINTNEXTLINE(*-int-to-ptr): the caller's own pointer.
    std::memcpy(next, reinterpret_cast<const void*>(piece.addr), piece.length);
    next += piece.length;
  }
  return static_cast<std::uint8_t>(kHeaderSlots + (request.length + kSlotBytes - 1) / kSlotBytes);
}

// Sets `key` and `words` by the request's type.
void put_operands(RequestHeader& header, const SendRequest& request, bool is_datagram) {
  const ibv_send_wr& wr = request.wr;
  // The adapter treats immediate data as a number, and sends it big-endian.
  const std::uint32_t immediate =
      (request.opcode.wire_flags & wire::kImmediate) != 0 ? be32toh(wr.imm_data) : 0;
  switch (header.type) {
    case RequestType::kWrite:
    case RequestType::kWriteWithImmediate:
    case RequestType::kRead:
      header.key = immediate;
      header.words = {request.length, wr.wr.rdma.remote_addr, std::uint64_t{wr.wr.rdma.rkey}};
      return;
    case RequestType::kCompareSwap:
      header.key = wr.wr.atomic.rkey;
      header.words = {wr.wr.atomic.remote_addr, wr.wr.atomic.swap, wr.wr.atomic.compare_add};
      return;
    case RequestType::kFetchAdd:
      header.key = wr.wr.atomic.rkey;
      header.words = {wr.wr.atomic.remote_addr, wr.wr.atomic.compare_add, 0};
      return;
    default:
      break;
  }
  header.key = header.type == RequestType::kSendWithInvalidate ? wr.invalidate_rkey : immediate;
  if (is_datagram) {
    const std::uint64_t address = static_cast<BnxtAh&>(object_of(wr.wr.ud.ah)).id();
    header.words = {request.length | std::uint64_t{wr.wr.ud.remote_qkey} << 32,
                    (wr.wr.ud.remote_qpn & kQpNumberMask) | address << 32, 0};
  } else {
    header.words = {request.length, 0, 0};
  }
}

}  // namespace

std::uint32_t supported_opcodes(const Context& context) {
  std::uint32_t set = 0;
  for (unsigned code = 0; code < kRequestTypes.size(); ++code) {
    if (kRequestTypes[code]) set |= 1U << code;
  }
  return context.limits().atomic_cap == IBV_ATOMIC_NONE ? set & ~kAtomicOpcodes : set;
}

Failure BnxtQp::refuse_send(const SendRequest& request) const {
  const std::uint64_t id = request.wr.wr_id;
  if (postable_opcodes_ == 0) {
    return fail(EINVAL, "wr_id {:#x}: the QP is in {}, and takes sends only from RTS on", id,
                state_name(qp_base.state));
  }
  if ((postable_opcodes_ >> request.code & 1) == 0) {
    return fail(EOPNOTSUPP, "wr_id {:#x}: this adapter has no {}", id, request.opcode.name);
  }
  if (is_split_atomic(request)) {
    return fail(EINVAL, "wr_id {:#x}: num_sge is {}, but this adapter's atomics take exactly one",
                id, request.data.size());
  }
  if (request.length > kMaxLength) {
    return fail(EINVAL, "wr_id {:#x}: {} bytes do not fit in one message", id, request.length);
  }
  return refuse_full_send_queue(sends_.shape().capacity);
}

Result<void> BnxtQp::stage_send(const SendRequest& request) {
  if ((postable_opcodes_ >> request.code & 1) == 0 || is_split_atomic(request) ||
      request.length > kMaxLength || sends_.is_full()) [[unlikely]] {
    return refuse_send(request);
  }
  const auto length = static_cast<std::uint32_t>(request.length);
  const bool signaled = signals_all() || (request.wr.send_flags & IBV_SEND_SIGNALED) != 0;
  const bool is_datagram = type() == IBV_QPT_UD;
  // NOLINTNEXTLINE(*-unchecked-optional-access): every postable opcode has a type.
  const RequestType request_type = *kRequestTypes[request.code];
  const std::uint32_t index = sends_.claim(
      {request.wr.wr_id, length, static_cast<std::uint8_t>(request.opcode.completion), signaled});

  RequestEntry& entry = sends_.entries()[index];
  entry.header.type = request_type;
  entry.header.flags = request_flags(request, signaled);
  entry.header.slots =
      request.is_inline ? put_inline_data(entry, request) : put_scatter_list(entry, request.data);
  put_operands(entry.header, request, is_datagram);

  if (is_datagram) {
    ++staged_datagrams_;
  } else {
    table_.stage(index, request_type, length);
  }
  return {};
}

void BnxtQp::commit_sends() {
  table_.commit();
  sends_.commit();
  if (can_stall_) {
    datagrams_since_modify_ += std::exchange(staged_datagrams_, 0);
    if (datagrams_since_modify_ >= kDatagramsBeforeStall) [[unlikely]]
      prevent_datagram_stall();
  }
}

void BnxtQp::discard_sends() {
  table_.discard();
  sends_.discard();
  staged_datagrams_ = 0;
}

// The requests are posted whatever comes of this, and it fails only if the QP has left RTS.
void BnxtQp::prevent_datagram_stall() {
  datagrams_since_modify_ = 0;
  if (qp_base.state != IBV_QPS_RTS) return;
  std::ignore = modify_in_kernel({.qp_state = IBV_QPS_RTS}, IBV_QP_STATE);
}

Result<void> BnxtQp::stage_receive(const ibv_recv_wr& request) {
  if (!takes_receives_) [[unlikely]] {
    return fail(EINVAL, "wr_id {:#x}: the QP is in RESET, and takes receives only from INIT on",
                request.wr_id);
  }
  if (receives_.is_full()) [[unlikely]] {
    return refuse_full_receive_queue(receives_.shape().capacity);
  }
  // The adapter needs at least one scatter entry.
  static constexpr ibv_sge kNothing{};
  const std::span<const ibv_sge> list =
      request.num_sge == 0 ? std::span(&kNothing, 1)
                           : std::span<const ibv_sge>(request.sg_list, request.num_sge);
  const std::uint32_t index = receives_.claim({request.wr_id, 0, IBV_WC_RECV, true});
  RequestEntry& entry = receives_.entries()[index];
  entry.header = {.type = RequestType::kReceive,
                  .slots = put_scatter_list(entry, list),
                  .words = {std::uint64_t{index}, 0, 0}};
  return {};
}

}  // namespace verbena::bnxt_re
