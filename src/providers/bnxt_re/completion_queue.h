// Completion queues: the adapter's ring, and the flushing that it leaves to us.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>
#include <vector>

#include "providers/bnxt_re/context.h"
#include "providers/bnxt_re/toggle_page.h"
#include "providers/bnxt_re/work_queue.h"
#include "providers/uverbs/device_order.h"
#include "providers/uverbs/kernel_queues.h"

namespace verbena::bnxt_re {

// Its lock comes after a QP's, and no one holds two CQs' at once.
class BnxtCq final : public uverbs::KernelCompletionQueue {
 public:
  static Made<CompletionQueue> create(BnxtContext& owner, const ibv_cq_init_attr_ex& attr);
  BnxtCq(BnxtContext& owner, const ibv_cq_init_attr_ex& attr, uverbs::CreatedCq created,
         Mapping ring, std::uint32_t depth, Doorbell doorbell);

  Result<int> poll(std::span<ibv_wc> out, Nanoseconds* last_time) override;
  Result<void> arm(bool solicited_only) override;
  void after_fork() override;

  // --- For the QPs that complete here. ---
  void attach(const BnxtQp& qp, WorkQueue& queue);
  void detach(const WorkQueue& queue);
  // Once the adapter has stopped writing them.
  void discard_completions(std::uint64_t tag);
  void reset(WorkQueue& queue);
  // Takes no lock.
  void start_flushing(WorkQueue& queue);

 private:
  struct Member {
    WorkQueue* queue;
    std::uint32_t qp_number;
  };
  // What came of looking at an entry. One can stand for several requests.
  enum class Step : std::uint8_t { kNothing, kCompletion, kCompletionAndMore, kNonsense };

  // Null unless the adapter has written it. Its phase bit is 1 on the first lap.
  [[nodiscard]] CompletionEntry* written_entry(Position position) const {
    CompletionEntry* entry = ring_.as<CompletionEntry>() + position.index();
    const bool phase = (__atomic_load_n(&entry->type_and_phase, __ATOMIC_RELAXED) & 1) != 0;
    if (phase == position.on_odd_lap()) return nullptr;
    uverbs::order_loads_after_device();
    return entry;
  }
  void consume_entry();
  Step decode(const CompletionEntry& entry, ibv_wc& completion);
  Step decode_send(BnxtQp& qp, const CompletionEntry& entry, ibv_wc& completion);
  Step decode_receive(BnxtQp& qp, const CompletionEntry& entry, ibv_wc& completion);
  [[gnu::cold, gnu::noinline]] Step decode_terminal(BnxtQp& qp, const CompletionEntry& entry,
                                                    ibv_wc& completion);
  [[gnu::cold, gnu::noinline]] void list_flushing_queues();
  [[gnu::cold, gnu::noinline]] std::size_t flush(std::span<ibv_wc> out);

  SpinLock lock_;
  std::atomic<bool> flushing_is_stale_{false};
  Mapping ring_;
  std::uint32_t depth_;
  Position next_;
  // The ring is deeper than the program was told, so the adapter need not hear of every entry.
  std::uint32_t unreported_ = 0;
  std::uint32_t max_unreported_;
  Doorbell doorbell_;
  const QpDirectory& directory_;
  std::vector<Member> flushing_;  // Has room for all the members, so that polling never allocates.
  std::vector<Member> members_;
  TogglePage toggle_;
};

}  // namespace verbena::bnxt_re
