#include "providers/cxgb4/failures.h"

#include <algorithm>

#include "core/names.h"
#include "providers/uverbs/kernel_queues.h"

namespace verbena::cxgb4 {
namespace {

struct Cause {
  std::uint8_t code;
  ibv_wc_status status;
  const char* text;
};

constexpr Cause kCauses[] = {
    {0x01, IBV_WC_LOC_ACCESS_ERR, "a key names no valid region"},
    {0x02, IBV_WC_LOC_PROT_ERR, "a key's region is in another protection domain"},
    {0x03, IBV_WC_LOC_ACCESS_ERR, "a key belongs to another QP"},
    {0x04, IBV_WC_LOC_ACCESS_ERR, "a key's region lacks the access rights"},
    {0x05, IBV_WC_GENERAL_ERR, "a buffer wraps around the address space"},
    {0x06, IBV_WC_LOC_LEN_ERR, "the data runs past the end of its region or receive buffer"},
    {0x07, IBV_WC_MW_BIND_ERR, "a shared region cannot be invalidated"},
    {0x08, IBV_WC_MW_BIND_ERR, "a region with a window bound to it cannot be invalidated"},
    {0x09, IBV_WC_FATAL_ERR, "the adapter's memory is corrupt"},
    {0x0a, IBV_WC_FATAL_ERR, "the adapter's memory is corrupt"},
    {0x10, IBV_WC_FATAL_ERR, "a frame from the peer has a bad CRC"},
    {0x11, IBV_WC_FATAL_ERR, "a frame from the peer has a bad MPA marker"},
    {0x12, IBV_WC_FATAL_ERR, "a frame from the peer has a bad length"},
    {0x13, IBV_WC_FATAL_ERR, "no receive was posted for a message, and iWARP does not retry"},
    {0x14, IBV_WC_FATAL_ERR, "the peer speaks another version of DDP"},
    {0x15, IBV_WC_FATAL_ERR, "the peer speaks another version of RDMAP"},
    {0x16, IBV_WC_FATAL_ERR, "the peer sent an unknown opcode"},
    {kOutOfSequence, IBV_WC_FATAL_ERR, "a message arrived out of sequence"},
    {0x1d, IBV_WC_FATAL_ERR, "the peer has more reads outstanding than responder_resources"},
};

Cause cause_of(std::uint8_t code) {
  const Cause* found = std::ranges::find(kCauses, code, &Cause::code);
  if (found != std::end(kCauses)) return *found;
  return {code, IBV_WC_FATAL_ERR, "the adapter or the peer broke the protocol"};
}

std::uint32_t tell(std::uint32_t qp_number, Failure failure, const char* site) {
  failure.value().site = site;
  const std::uint32_t ticket = explain({Kind::kQueuePair, qp_number}, failure.value());
  recall(ticket);
  return ticket;
}

}  // namespace

void mark_failed(ibv_wc& completion, std::uint8_t status) {
  completion.byte_len = 0;
  if (status == kFlushed) {
    completion.status = IBV_WC_WR_FLUSH_ERR;
    completion.vendor_err = status;
    completion.vendor_err = uverbs::explain_completion(completion);
  } else if (status >= kUnknownOpcode) {
    completion.status = IBV_WC_GENERAL_ERR;
    completion.vendor_err =
        tell(completion.qp_num,
             fail(EPROTO, "wr_id {:#x} has a completion of unknown opcode {}, so the QP is stopped",
                  completion.wr_id, status - kUnknownOpcode),
             "unknown opcode");
  } else {
    const Cause cause = cause_of(status);
    completion.status = cause.status;
    completion.vendor_err =
        tell(completion.qp_num,
             fail(EIO, "wr_id {:#x} ended in {} (adapter status {:#x}): {}", completion.wr_id,
                  status_name(cause.status), status, cause.text),
             cause.text);
  }
}

void explain_incoming_failure(const CompletionEntry& entry) {
  const Cause cause = cause_of(entry.status());
  tell(entry.qp_number(),
       fail(EIO, "a request of the peer's failed here (adapter status {:#x}): {}", cause.code,
            cause.text),
       cause.text);
}

}  // namespace verbena::cxgb4
