#include "providers/rxe/queues.h"
#include "providers/rxe/translation.h"

namespace verbena::rxe {
namespace {

[[gnu::cold]] void explain_unknown(const ib_uverbs_wc& entry, ibv_wc& completion) {
  completion.status = IBV_WC_GENERAL_ERR;
  completion.vendor_err =
      explain({Kind::kQueuePair, entry.qp_num},
              fail(EPROTO, "wr_id {:#x} has a completion of unknown opcode {} or status {}",
                   entry.wr_id, entry.opcode, entry.status)
                  .value());
  recall(completion.vendor_err);
}

ibv_wc to_completion(const ib_uverbs_wc& entry) {
  const std::optional<ibv_wc_opcode> opcode = completion_opcode(entry.opcode);
  ibv_wc completion{.wr_id = entry.wr_id,
                    .opcode = opcode.value_or(IBV_WC_SEND),
                    .vendor_err = entry.vendor_err,
                    .byte_len = entry.byte_len,
                    .imm_data = entry.ex.imm_data,
                    .qp_num = entry.qp_num,
                    .src_qp = entry.src_qp,
                    .wc_flags = completion_flags(entry.wc_flags),
                    .pkey_index = entry.pkey_index,
                    .slid = entry.slid,
                    .sl = entry.sl,
                    .dlid_path_bits = entry.dlid_path_bits};
  if (entry.status == IBV_WC_SUCCESS && opcode) [[likely]]
    return completion;
  // Statuses have one numbering, and a failure's opcode means nothing.
  if (entry.status == IBV_WC_SUCCESS || entry.status > IBV_WC_GENERAL_ERR) {
    explain_unknown(entry, completion);
  } else {
    completion.status = static_cast<ibv_wc_status>(entry.status);
    completion.vendor_err = uverbs::explain_completion(completion);
  }
  return completion;
}

class RxeCompletionQueue final : public uverbs::KernelCompletionQueue {
 public:
  RxeCompletionQueue(uverbs::KernelContext& owner, const ibv_cq_init_attr_ex& attr,
                     uverbs::CreatedCq created, Ring ring)
      : KernelCompletionQueue(owner, attr, std::move(created)), ring_(std::move(ring)) {}

  Result<int> poll(std::span<ibv_wc> out, Nanoseconds* /*last_time*/) override {
    const Locked locked(lock_);
    if (!ring_) [[unlikely]]
      return refuse_lost_ring();
    int taken = 0;
    for (ibv_wc& completion : out) {
      const auto* entry = ring_.front<ib_uverbs_wc>();
      if (entry == nullptr) break;
      completion = to_completion(*entry);
      ring_.pop();
      ++taken;
    }
    return taken;
  }

  void after_fork() override {
    KernelCompletionQueue::after_fork();
    lock_.reset();
  }

 private:
  Result<int> change_capacity(int entries) override {
    const Locked locked(lock_);
    rxe_resize_cq_resp response{};
    VERBENA_TRY(resize_in_kernel(entries, uverbs::receiving(response)));
    ring_ = {};
    Result<Ring> ring = Ring::map(node(), response.mi, sizeof(ib_uverbs_wc));
    if (!ring) return pass_on(ring);
    ring_ = std::move(*ring);
    return static_cast<int>(ring_.capacity());
  }

  SpinLock lock_;
  Ring ring_;
};

}  // namespace

Made<CompletionQueue> make_cq(uverbs::KernelContext& context, const ibv_cq_init_attr_ex& attr) {
  rxe_create_cq_resp response{};
  Result<uverbs::CreatedCq> created = context.create_cq(attr, uverbs::receiving(response));
  if (!created) return pass_on(created);
  Result<Ring> ring = Ring::map(context.node(), response.mi, sizeof(ib_uverbs_wc));
  if (!ring) return pass_on(ring);
  return std::make_unique<RxeCompletionQueue>(context, attr, std::move(*created), std::move(*ring));
}

}  // namespace verbena::rxe
