// A QP: two rings for the adapter, and a log of what is in each for the CQs.
#pragma once

#include "providers/cxgb4/request_log.h"
#include "providers/cxgb4/rings.h"
#include "providers/uverbs/kernel_queues.h"

namespace verbena::cxgb4 {

class Qp;

struct WorkQueue {
  // In the order in which a CQ flushes them.
  enum class Side : std::uint8_t { kReceive, kSend };

  Qp& qp;
  Side side;
  const SpinLock& posting_lock;
  WorkRing ring;
  RequestLog log;

  // The rest is under its CQ's lock.
  std::uint32_t next_sequence_number = 1;  // Of incoming messages.
  bool is_to_flush = false;
  bool has_begun_flush = false;  // What the adapter says of it no longer counts.
};

class Qp final : public uverbs::KernelQueuePair {
 public:
  static Made<QueuePair> make(uverbs::KernelContext& context, ibv_qp_init_attr_ex& attr);

  struct Parts {
    WorkRing send_ring;
    WorkRing receive_ring;
    std::uint32_t send_size;
    std::uint32_t receive_size;
    bool has_write_immediate;
  };
  Qp(uverbs::KernelContext& owner, const ibv_qp_init_attr_ex& attr, uverbs::CreatedQp created,
     Parts parts);
  ~Qp() override { leave_cqs(); }

  Result<void> retire() override;

  // A QP that has stopped takes no more requests, and never starts again.
  [[nodiscard]] bool has_stopped() const {
    return receives_.ring.error_byte().load() != std::byte{0};
  }
  void stop() const { receives_.ring.error_byte().store(std::byte{1}); }
  // For a fault that only we have seen: has the kernel end the connection and ask for a flush.
  void abort_connection();

 private:
  Result<void> stage_send(const SendRequest& request) override;
  void commit_sends() override;
  void discard_sends() override;
  Result<void> stage_receive(const ibv_recv_wr& request) override;
  void commit_receives() override;
  Result<void> apply(const ibv_qp_attr& attr, int mask) override;

  [[nodiscard]] bool can_post(const SendRequest& request) const;
  [[gnu::cold]] Failure refuse_send(const SendRequest& request) const;
  [[gnu::cold]] Failure refuse_for_state(const WorkQueue& queue) const;
  void leave_cqs();

  bool has_write_immediate_;
  WorkQueue sends_;
  WorkQueue receives_;
};

}  // namespace verbena::cxgb4
