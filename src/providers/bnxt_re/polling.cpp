// The decoder of completions.
#include <endian.h>

#include <array>

#include "providers/bnxt_re/completion_queue.h"
#include "providers/bnxt_re/queue_pair.h"

namespace verbena::bnxt_re {
namespace {

// By the adapter's status.
constexpr std::array kSendStatuses{
    IBV_WC_SUCCESS,      IBV_WC_BAD_RESP_ERR,      IBV_WC_LOC_LEN_ERR,     IBV_WC_LOC_QP_OP_ERR,
    IBV_WC_LOC_PROT_ERR, IBV_WC_MW_BIND_ERR,       IBV_WC_REM_INV_REQ_ERR, IBV_WC_REM_ACCESS_ERR,
    IBV_WC_REM_OP_ERR,   IBV_WC_RNR_RETRY_EXC_ERR, IBV_WC_RETRY_EXC_ERR,   IBV_WC_WR_FLUSH_ERR};
constexpr std::array kReceiveStatuses{
    IBV_WC_SUCCESS,         IBV_WC_LOC_ACCESS_ERR, IBV_WC_LOC_LEN_ERR,
    IBV_WC_LOC_PROT_ERR,    IBV_WC_LOC_QP_OP_ERR,  IBV_WC_MW_BIND_ERR,
    IBV_WC_REM_INV_REQ_ERR, IBV_WC_WR_FLUSH_ERR,   IBV_WC_WR_FLUSH_ERR};

[[gnu::cold]] void mark_failed(ibv_wc& completion, std::span<const ibv_wc_status> statuses,
                               std::uint8_t status) {
  completion.status = status < statuses.size() ? statuses[status] : IBV_WC_GENERAL_ERR;
  completion.byte_len = 0;
  completion.vendor_err = status;
  completion.vendor_err = uverbs::explain_completion(completion);
}

// Field by field: GCC 12 clears or copies a whole ibv_wc in ways that cost a third of a poll.
void report_success(const Outstanding& request, const BnxtQp& qp, ibv_wc& completion) {
  completion.wr_id = request.wr_id;
  completion.status = IBV_WC_SUCCESS;
  completion.opcode = static_cast<ibv_wc_opcode>(request.opcode);
  completion.byte_len = request.length;
  completion.qp_num = qp.qp_base.qp_num;
  completion.vendor_err = completion.imm_data = completion.src_qp = completion.wc_flags = 0;
  completion.pkey_index = completion.slid = 0;
  completion.sl = completion.dlid_path_bits = 0;
}

// Of the entry after the last one that a send or terminal completion covers.
std::uint32_t next_send_index(const CompletionEntry& entry, const WorkQueue& sends) {
  const std::uint32_t index = entry.words[1].value() & 0xffff;
  return index < sends.shape().depth ? index : index % sends.shape().depth;
}

void add_what_arrived(const CompletionEntry& entry, ibv_wc& completion) {
  const std::uint16_t flags = entry.flags.value();
  const auto key = static_cast<std::uint32_t>(entry.words[0].value() >> 32);
  completion.byte_len = static_cast<std::uint32_t>(entry.words[0].value());
  if ((flags & kHasImmediate) != 0) {
    completion.wc_flags = IBV_WC_WITH_IMM;
    completion.imm_data = htobe32(key);
  }
  if (entry.type() == CompletionType::kDatagramReceive) {
    completion.byte_len &= kDatagramLengthMask;
    completion.wc_flags |= IBV_WC_GRH;
    completion.src_qp = (entry.receive_index.value() >> 24) << 16 |
                        static_cast<std::uint32_t>(entry.words[2].value() >> 48);
  } else if ((flags & kWasWrite) != 0) {
    completion.opcode = IBV_WC_RECV_RDMA_WITH_IMM;
  } else if ((flags & kHasInvalidate) != 0) {
    completion.wc_flags = IBV_WC_WITH_INV;
    completion.invalidated_rkey = key;
  }
}

[[gnu::cold]] Failure refuse_entry(const CompletionEntry& entry) {
  return fail(EIO,
              "the adapter wrote a completion that fits no request: type {}, status {}, "
              "words {:#x} {:#x}, receive index {:#x}",
              static_cast<unsigned>(entry.type()), entry.status, entry.words[0].value(),
              entry.words[1].value(), entry.receive_index.value());
}

}  // namespace

// The adapter may merge completions. The status is that of the last request covered; those before
// it succeeded.
inline BnxtCq::Step BnxtCq::decode_send(BnxtQp& qp, const CompletionEntry& entry,
                                        ibv_wc& completion) {
  WorkQueue& sends = qp.sends();
  std::uint32_t covered = sends.count_before(next_send_index(entry, sends));
  if (covered == 0 || covered > sends.count()) [[unlikely]] {
    return sends.is_flushing() ? Step::kNothing : Step::kNonsense;
  }
  Outstanding request = sends.take_oldest();
  while (--covered != 0 && !request.signaled) request = sends.take_oldest();
  report_success(request, qp, completion);
  if (covered != 0) return Step::kCompletionAndMore;
  if (entry.status != 0) [[unlikely]] {
    mark_failed(completion, kSendStatuses, entry.status);
    start_flushing(sends);
    return Step::kCompletion;
  }
  return request.signaled ? Step::kCompletion : Step::kNothing;
}

inline BnxtCq::Step BnxtCq::decode_receive(BnxtQp& qp, const CompletionEntry& entry,
                                           ibv_wc& completion) {
  WorkQueue& receives = qp.receives();
  if (receives.count() == 0 ||
      (entry.receive_index.value() & kReceiveIndexMask) != receives.oldest_index()) [[unlikely]] {
    return receives.is_flushing() ? Step::kNothing : Step::kNonsense;
  }
  report_success(receives.take_oldest(), qp, completion);
  if (entry.status == 0) [[likely]] {
    add_what_arrived(entry, completion);
  } else {
    mark_failed(completion, kReceiveStatuses, entry.status);
    start_flushing(receives);
  }
  return Step::kCompletion;
}

// It too covers sends that succeeded, which must not be reported as flushed.
BnxtCq::Step BnxtCq::decode_terminal(BnxtQp& qp, const CompletionEntry& entry, ibv_wc& completion) {
  WorkQueue& sends = qp.sends();
  if (&qp.send_cq() == this && (entry.words[1].value() & 0xffff) != kNoSendIndex) {
    std::uint32_t covered = sends.count_before(next_send_index(entry, sends));
    if (covered > sends.count()) covered = 0;  // They have been flushed already.
    for (; covered != 0; --covered) {
      const Outstanding request = sends.take_oldest();
      if (!request.signaled) continue;
      report_success(request, qp, completion);
      return Step::kCompletionAndMore;
    }
  }
  qp.start_flushing();
  return Step::kNothing;
}

inline BnxtCq::Step BnxtCq::decode(const CompletionEntry& entry, ibv_wc& completion) {
  if (entry.type() == CompletionType::kSend) {
    BnxtQp* qp = directory_.find(entry.tag());
    if (qp != nullptr && &qp->send_cq() == this) [[likely]] {
      return decode_send(*qp, entry, completion);
    }
  } else if (entry.is_receive()) [[likely]] {
    BnxtQp* qp = directory_.find(entry.tag());
    if (qp != nullptr && &qp->receive_cq() == this) [[likely]] {
      return decode_receive(*qp, entry, completion);
    }
  } else if (entry.type() == CompletionType::kTerminal) {
    BnxtQp* qp = directory_.find(entry.tag());
    if (qp != nullptr && (&qp->send_cq() == this || &qp->receive_cq() == this)) {
      return decode_terminal(*qp, entry, completion);
    }
  } else {
    return Step::kNonsense;
  }
  return entry.tag() == QpDirectory::kNoTag ? Step::kNothing : Step::kNonsense;
}

inline void BnxtCq::consume_entry() {
  next_.advance(depth_);
  if (++unreported_ <= max_unreported_) return;
  unreported_ = 0;
  doorbell_.ring(Ring::kCompletionsTaken, next_);
}

[[gnu::hot]] Result<int> BnxtCq::poll(std::span<ibv_wc> out, Nanoseconds* /*last_time*/) {
  const Locked locked(lock_);
  std::size_t count = 0;
  while (count < out.size()) {
    const CompletionEntry* entry = written_entry(next_);
    if (entry == nullptr) {
      if (!flushing_is_stale_.load(std::memory_order_relaxed)) [[likely]] {
        if (!flushing_.empty()) count += flush(out.subspan(count));
        break;
      }
      // What the adapter wrote before the error comes first, so look at the ring once more.
      list_flushing_queues();
      continue;
    }
    const Step step = decode(*entry, out[count]);
    if (step == Step::kNonsense) [[unlikely]] {
      if (count != 0) break;  // The next call reports it, so that these are not lost.
      Failure failure = refuse_entry(*entry);
      consume_entry();
      return failure;
    }
    if (step != Step::kNothing) ++count;
    if (step != Step::kCompletionAndMore) consume_entry();
  }
  return static_cast<int>(count);
}

}  // namespace verbena::bnxt_re
