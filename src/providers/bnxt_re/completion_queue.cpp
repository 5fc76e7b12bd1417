#include "providers/bnxt_re/completion_queue.h"

#include <rdma/bnxt_re-abi.h>

#include <algorithm>
#include <bit>

#include "providers/bnxt_re/queue_pair.h"

namespace verbena::bnxt_re {
namespace {

// bnxt_re_cq_resp, with the field that Linux 6.1's header lacks.
struct CqResponse {
  std::uint32_t id;
  std::uint32_t tail;
  std::uint32_t phase;
  std::uint32_t reserved;
  std::uint64_t comp_mask;
};
constexpr std::uint64_t kHasTogglePage = 0x1;

}  // namespace

Made<CompletionQueue> BnxtCq::create(BnxtContext& owner, const ibv_cq_init_attr_ex& attr) {
  ibv_cq_init_attr_ex roomy = attr;
  roomy.cqe = std::max(attr.cqe, std::min(2 * attr.cqe, owner.max_cq_entries()));
  // The kernel's own rule.
  const std::uint32_t depth = std::min(std::bit_ceil(roomy.cqe + 1), owner.max_cq_entries() + 1);
  if (depth <= attr.cqe) {
    return fail(EINVAL, "cqe is {}, but the adapter's limit is {}", attr.cqe, depth - 1);
  }
  Result<Mapping> ring = Mapping::anonymous(depth * sizeof(CompletionEntry));
  if (!ring) return pass_on(ring);

  const bnxt_re_cq_req request{.cq_va = reinterpret_cast<std::uintptr_t>(ring->as<void>())};
  CqResponse response{};
  Result<uverbs::CreatedCq> created = owner.create_cq(roomy, uverbs::exchanging(request, response));
  if (!created) return pass_on(created);
  if (response.tail != 0 || response.phase != 1) {
    return fail(EIO, "the driver starts a CQ at entry {} in phase {}, not at 0 in phase 1",
                response.tail, response.phase);
  }
  created->entries = attr.cqe;
  auto cq = std::make_unique<BnxtCq>(owner, attr, std::move(*created), std::move(*ring), depth,
                                     owner.doorbell(response.id));
  if ((response.comp_mask & kHasTogglePage) != 0) VERBENA_TRY(cq->toggle_.map(response.id));
  return cq;
}

BnxtCq::BnxtCq(BnxtContext& owner, const ibv_cq_init_attr_ex& attr, uverbs::CreatedCq created,
               Mapping ring, std::uint32_t depth, Doorbell doorbell)
    : KernelCompletionQueue(owner, attr, std::move(created)),
      ring_(std::move(ring)),
      depth_(depth),
      // The other half of the spare room is for terminal entries, which no program counts.
      max_unreported_((depth - 1 - attr.cqe) / 2),
      doorbell_(doorbell),
      directory_(owner.directory()),
      toggle_(owner) {}

Result<void> BnxtCq::arm(bool solicited_only) {
  const Locked locked(lock_);
  doorbell_.ring(solicited_only ? Ring::kArmForSolicited : Ring::kArmForAll, next_, toggle_.bits());
  return {};
}

void BnxtCq::after_fork() {
  KernelCompletionQueue::after_fork();
  lock_.reset();
}

void BnxtCq::attach(const BnxtQp& qp, WorkQueue& queue) {
  const Locked locked(lock_);
  if (flushing_.capacity() <= members_.size()) flushing_.reserve(2 * members_.size() + 2);
  members_.push_back({&queue, qp.qp_base.qp_num});
}

void BnxtCq::detach(const WorkQueue& queue) {
  const auto is_it = [&](const Member& member) { return member.queue == &queue; };
  const Locked locked(lock_);
  std::erase_if(members_, is_it);
  std::erase_if(flushing_, is_it);
}

void BnxtCq::discard_completions(std::uint64_t tag) {
  const Locked locked(lock_);
  Position position = next_;
  for (std::uint32_t seen = 0; seen < depth_; ++seen, position.advance(depth_)) {
    CompletionEntry* entry = written_entry(position);
    if (entry == nullptr) break;
    if (entry->tag() == tag) entry->set_tag(QpDirectory::kNoTag);
  }
}

void BnxtCq::reset(WorkQueue& queue) {
  const Locked locked(lock_);
  queue.reset();
  std::erase_if(flushing_, [&](const Member& member) { return member.queue == &queue; });
}

void BnxtCq::start_flushing(WorkQueue& queue) {
  if (queue.is_flushing()) return;
  queue.start_flushing();
  flushing_is_stale_.store(true);
}

void BnxtCq::list_flushing_queues() {
  flushing_is_stale_.exchange(false);
  flushing_.clear();
  for (const Member& member : members_) {
    if (member.queue->is_flushing()) flushing_.push_back(member);
  }
}

std::size_t BnxtCq::flush(std::span<ibv_wc> out) {
  std::size_t count = 0;
  for (const Member& member : flushing_) {
    while (count < out.size() && member.queue->count() != 0) {
      const Outstanding request = member.queue->take_oldest();
      ibv_wc& completion = out[count++];
      completion = {.wr_id = request.wr_id,
                    .status = IBV_WC_WR_FLUSH_ERR,
                    .opcode = static_cast<ibv_wc_opcode>(request.opcode),
                    .qp_num = member.qp_number};
      completion.vendor_err = uverbs::explain_completion(completion);
    }
  }
  return count;
}

}  // namespace verbena::bnxt_re
