// Turning requests into entries.
#include <cstring>

#include "providers/cxgb4/queue_pair.h"

namespace verbena::cxgb4 {
namespace {

// Appends fields to an entry, and writes its header last, when its length is known.
class EntryWriter {
 public:
  explicit EntryWriter(WorkRing& ring)
      : ring_(ring), start_(ring.claim()), next_(start_ + sizeof(EntryHeader)) {}

  void add(const auto& fields) {
    std::memcpy(next_, &fields, sizeof fields);
    next_ += sizeof fields;
  }

  void add_list(std::span<const ibv_sge> pieces) {
    add(ScatterList{.count = static_cast<std::uint16_t>(pieces.size())});
    for (const ibv_sge& piece : pieces) add(ScatterEntry{piece.lkey, piece.length, piece.addr});
  }

  [[gnu::always_inline]] void add_data(const SendRequest& request) {
    if (request.is_inline || request.data.empty()) return add_inline(request);
    add_list(request.data);
    add(std::uint64_t{0});  // Fills the last unit.
  }

  void finish(Work work, std::uint8_t flags, std::uint16_t index) {
    const std::size_t size = next_ - start_;
    const EntryHeader header{work, flags, index, {}, static_cast<std::uint8_t>(size / kUnitSize)};
    std::memcpy(start_, &header, sizeof header);
    ring_.stage(size);
  }

 private:
  [[gnu::always_inline]] void add_inline(const SendRequest& request) {
    const std::size_t units = (sizeof(InlineData) + request.length + kUnitSize - 1) / kUnitSize;
    std::byte* end = next_ + units * kUnitSize;
    std::memset(end - kUnitSize, 0, kUnitSize);  // What the data leaves of it is padding.
    add(InlineData{.length = static_cast<std::uint32_t>(request.length)});
    for (const ibv_sge& piece : request.data) {
      if (piece.length == 0) continue;  // Its address may be null.
      std::memcpy(next_, reinterpret_cast<const void*>(piece.addr), piece.length);
      next_ += piece.length;
    }
    next_ = end;
  }

  WorkRing& ring_;
  std::byte* start_;
  std::byte* next_;
};

SendFields send_fields(const SendRequest& request) {
  using enum Message;
  const bool invalidates = request.code == IBV_WR_SEND_WITH_INV;
  const Message plain = invalidates ? kSendInvalidate : kSend;
  const Message solicited = invalidates ? kSendSolicitedInvalidate : kSendSolicited;
  const bool is_solicited = (request.wr.send_flags & IBV_SEND_SOLICITED) != 0;
  return {.message = static_cast<std::uint32_t>(is_solicited ? solicited : plain),
          .invalidate_key = invalidates ? request.wr.invalidate_rkey : 0,
          .length = static_cast<std::uint32_t>(request.length)};
}

WriteFields write_fields(const SendRequest& request) {
  return {.immediate = request.code == IBV_WR_RDMA_WRITE_WITH_IMM ? request.wr.imm_data : 0,
          .length = static_cast<std::uint32_t>(request.length),
          .remote_key = request.wr.wr.rdma.rkey,
          .remote_address = request.wr.wr.rdma.remote_addr};
}

ReadFields read_fields(const SendRequest& request) {
  if (request.data.empty()) return {.local_key = kEmptyReadKey, .remote_key = kEmptyReadKey};
  return {.local_key = request.data[0].lkey,
          .local_address = request.data[0].addr,
          .length = request.data[0].length,
          .remote_key = request.wr.wr.rdma.rkey,
          .remote_address = request.wr.wr.rdma.remote_addr};
}

[[gnu::cold]] Failure refuse_length(std::uint64_t wr_id, std::uint64_t length) {
  return fail(EMSGSIZE, "wr_id {:#x}: {} bytes do not fit a message's 32-bit length", wr_id,
              length);
}

}  // namespace

bool Qp::can_post(const SendRequest& request) const {
  switch (request.code) {
    case IBV_WR_SEND:
    case IBV_WR_SEND_WITH_INV:
    case IBV_WR_RDMA_WRITE:
      return true;
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return has_write_immediate_;
    case IBV_WR_RDMA_READ:
      return request.data.size() <= 1;
    default:
      return false;
  }
}

Failure Qp::refuse_send(const SendRequest& request) const {
  const std::uint64_t id = request.wr.wr_id;
  if (can_post(request)) return refuse_length(id, request.length);
  if (request.code == IBV_WR_RDMA_READ) {
    return fail(EINVAL, "wr_id {:#x}: num_sge is {}, but an iWARP read fills one buffer", id,
                request.data.size());
  }
  return fail(EINVAL, "wr_id {:#x}: this adapter has no {}", id, request.opcode.name);
}

Failure Qp::refuse_for_state(const WorkQueue& queue) const {
  if (has_stopped()) {
    return fail(EINVAL,
                "the QP has failed or its connection has ended, and this adapter cannot use it "
                "again; create another");
  }
  return queue.side == WorkQueue::Side::kSend ? refuse_full_send_queue(queue.log.capacity())
                                              : refuse_full_receive_queue(queue.log.capacity());
}

Result<void> Qp::stage_send(const SendRequest& request) {
  if (has_stopped() || sends_.log.is_full()) [[unlikely]]
    return refuse_for_state(sends_);
  if (!can_post(request) || request.length > UINT32_MAX) [[unlikely]]
    return refuse_send(request);

  const unsigned asked = request.wr.send_flags;
  const bool is_signaled = signals_all() || (asked & IBV_SEND_SIGNALED) != 0;
  const std::uint16_t index =
      sends_.log.stage({.wr_id = request.wr.wr_id,
                        .length = static_cast<std::uint32_t>(request.length),
                        .opcode = static_cast<std::uint8_t>(request.opcode.completion),
                        .invalidates = request.code == IBV_WR_SEND_WITH_INV,
                        .is_signaled = is_signaled});
  std::uint8_t flags = is_signaled ? kCompletionFlag : 0;
  if ((asked & IBV_SEND_SOLICITED) != 0) flags |= kSolicitedFlag;

  // As in the kernel's own posting, only a send can be fenced, and a read takes no flags.
  EntryWriter entry(sends_.ring);
  if (request.opcode.operation == wire::Operation::kSend) {
    if ((asked & IBV_SEND_FENCE) != 0) flags |= kReadFenceFlag;
    entry.add(send_fields(request));
    entry.add_data(request);
    entry.finish(Work::kSend, flags, index);
  } else if (request.opcode.operation == wire::Operation::kWrite) {
    if (request.code == IBV_WR_RDMA_WRITE_WITH_IMM) flags |= kImmediateFlag;
    entry.add(write_fields(request));
    entry.add_data(request);
    entry.finish(Work::kWrite, flags, index);
  } else {
    entry.add(read_fields(request));
    entry.finish(Work::kRead, 0, index);
  }
  return {};
}

// The log comes first, since the completion may be polled as soon as the doorbell has rung.
void Qp::commit_sends() {
  sends_.log.commit();
  sends_.ring.commit();
}

void Qp::discard_sends() {
  sends_.log.discard();
  sends_.ring.discard();
}

Result<void> Qp::stage_receive(const ibv_recv_wr& request) {
  if (has_stopped() || receives_.log.is_full()) [[unlikely]]
    return refuse_for_state(receives_);
  const std::span<const ibv_sge> pieces(request.sg_list, request.num_sge);
  std::uint64_t length = 0;
  for (const ibv_sge& piece : pieces) length += piece.length;
  if (length > UINT32_MAX) [[unlikely]]
    return refuse_length(request.wr_id, length);

  const std::uint16_t index = receives_.log.stage({.wr_id = request.wr_id, .opcode = IBV_WC_RECV});
  EntryWriter entry(receives_.ring);
  entry.add_list(pieces);
  entry.finish(Work::kReceive, 0, index);
  return {};
}

void Qp::commit_receives() {
  receives_.log.commit();
  receives_.ring.commit();
}

}  // namespace verbena::cxgb4
