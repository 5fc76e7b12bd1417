// RC and UD queue pairs.
#pragma once

#include <cstdint>

#include "providers/bnxt_re/context.h"
#include "providers/bnxt_re/search_table.h"
#include "providers/bnxt_re/work_queue.h"
#include "providers/uverbs/kernel_queues.h"

namespace verbena::bnxt_re {

class BnxtCq;

class BnxtQp final : public uverbs::KernelQueuePair {
 public:
  // What has to exist before the kernel is asked for the QP.
  struct Parts;
  static Made<QueuePair> create(BnxtContext& owner, ibv_qp_init_attr_ex& attr);
  BnxtQp(BnxtContext& owner, const ibv_qp_init_attr_ex& attr, uverbs::CreatedQp created,
         Parts& parts);
  ~BnxtQp() override;

  WorkQueue& sends() { return sends_; }
  WorkQueue& receives() { return receives_; }
  [[nodiscard]] BnxtCq& send_cq() const { return send_cq_; }
  [[nodiscard]] BnxtCq& receive_cq() const { return receive_cq_; }

  // Takes no lock, so the poller of either CQ may call it.
  void start_flushing();
  // For an event, which may be read long after the QP was reset and connected again.
  void flush_if_in_error();

 protected:
  Result<void> stage_send(const SendRequest& request) override;
  void commit_sends() override;
  void discard_sends() override;
  Result<void> stage_receive(const ibv_recv_wr& request) override;
  void commit_receives() override { receives_.commit(); }
  Result<void> apply(const ibv_qp_attr& attr, int mask) override;

 private:
  [[nodiscard, gnu::cold, gnu::noinline]] Failure refuse_send(const SendRequest& request) const;
  [[gnu::cold, gnu::noinline]] void prevent_datagram_stall();
  void discard_completions();

  WorkQueue sends_;
  SearchTable table_;
  std::uint32_t postable_opcodes_ = 0;  // A bit each; none unless the state allows sending.
  // The first generation stalls a UD QP unless it is modified every so many datagrams.
  bool can_stall_;
  std::uint32_t staged_datagrams_ = 0;
  std::uint32_t datagrams_since_modify_ = 0;

  WorkQueue receives_;
  bool takes_receives_ = false;

  BnxtCq& send_cq_;
  BnxtCq& receive_cq_;
  QpDirectory& directory_;
  std::uint64_t tag_;
};

// The opcodes that have a request type, a bit each.
std::uint32_t supported_opcodes(const Context& context);

}  // namespace verbena::bnxt_re
