// Queue pairs. Both posting APIs end in the same three steps of a provider: stage, commit, discard.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <memory>
#include <span>

#include "core/domains.h"
#include "core/opcodes.h"
#include "core/receiver.h"

namespace verbena {

class RequestBatch;

// A send request that has passed the checks that hold for every device.
struct SendRequest {
  const ibv_send_wr& wr;
  unsigned code;  // The opcode's value: wr.opcode may be beyond the headers' enum.
  const Opcode& opcode;
  std::span<const ibv_sge> data;  // Empty for an opcode that takes none.
  std::uint64_t length;           // Of the data, or of the range to flush.
  bool is_inline;
};

// ibv_send_wr has no fields for a flush, so the batch builder borrows this one, and imm_data for
// the placement type and, a byte above it, the level.
inline std::uint64_t flush_length(const ibv_send_wr& wr) { return wr.wr.atomic.swap; }

// Newer headers add slots to ibv_qp_ex and call them unchecked, so nothing of ours may follow it.
struct QueuePairAbi : ibv_qp_ex {
  std::array<void*, 8> newer_slots;
};

class QueuePair : public QueuePairAbi, public Object, public Receiver {
 public:
  // `attr` holds the real capacities.
  QueuePair(Context& owner, const ibv_qp_init_attr_ex& attr);
  ~QueuePair() override;

  [[nodiscard]] ibv_qp_type type() const { return qp_base.qp_type; }
  [[nodiscard]] const ibv_qp_cap& capacities() const { return capacities_; }
  [[nodiscard]] bool signals_all() const { return signals_all_; }
  // Null unless the QP was created with send_ops_flags.
  [[nodiscard]] RequestBatch* batch() const { return batch_.get(); }

  // The requests before a refused one are posted.
  Result<void> post_sends(ibv_send_wr* request, ibv_send_wr*& refused);
  // A quicker way for the commonest list. False if it is still for post_sends().
  [[nodiscard]] bool post_if_simple(const ibv_send_wr& wr) {
    return wr.next == nullptr && is_simple(wr) && post_simple(wr);
  }
  Result<void> bind_window(MemoryWindow& window, const ibv_mw_bind& bind);
  Result<void> modify(const ibv_qp_attr& attr, int mask);
  Result<void> query(ibv_qp_attr& attr, int mask, ibv_qp_init_attr& init_attr);
  Result<void> attach(const ibv_gid& group, std::uint16_t lid);
  Result<void> detach(const ibv_gid& group, std::uint16_t lid);
  void after_fork() override;

 protected:
  void set_qp_number(std::uint32_t qp_number);
  [[nodiscard]] SpinLock& send_lock() { return send_lock_; }

  // A simple request is a send or a write of one piece, on an RC QP, that passes every check here.
  // A provider that accepts them is given them by these, which return false to have one the usual
  // way.
  void accept_simple_requests();
  virtual bool stage_simple(const ibv_send_wr& /*wr*/) { return false; }
  // Stages and commits it, taking the send lock. It must decline once a fault rule is in use.
  virtual bool post_simple(const ibv_send_wr& /*wr*/) { return false; }
  static SendRequest simple_request(const ibv_send_wr& wr) {
    const unsigned code = raw_value(wr.opcode);
    if (code > IBV_WR_SEND_WITH_IMM) __builtin_unreachable();
    return {wr,
            code,
            kOpcodes[code],
            {wr.sg_list, 1},
            wr.sg_list->length,
            (wr.send_flags & IBV_SEND_INLINE) != 0};
  }

  // Called with the send lock held. Writes a request where the device does not yet look; then shows
  // the device all that was staged, or forgets it.
  virtual Result<void> stage_send(const SendRequest& request) = 0;
  virtual void commit_sends() = 0;
  virtual void discard_sends() = 0;

  // Called with the send and receive locks held.
  virtual Result<void> apply(const ibv_qp_attr& attr, int mask) = 0;
  virtual Result<ibv_qp_attr> read_attributes(int mask) = 0;
  virtual Result<void> join_group(const ibv_gid& group, std::uint16_t lid);
  virtual Result<void> leave_group(const ibv_gid& group, std::uint16_t lid);

 private:
  friend class RequestBatch;
  Result<void> lock_sends() {
    return send_lock_.try_lock() ? Result<void>() : wait_for_send_lock();
  }
  [[nodiscard]] bool is_simple(const ibv_send_wr& wr) const {
    return raw_value(wr.opcode) < simple_opcodes_ && wr.num_sge == 1 && wr.sg_list != nullptr &&
           ((wr.send_flags & IBV_SEND_INLINE) == 0 ||
            wr.sg_list->length <= capacities_.max_inline_data);
  }
  [[nodiscard]] bool stage_if_simple(const ibv_send_wr& wr) {
    return is_simple(wr) && stage_simple(wr);
  }
  // Fails rather than wait for the calling thread's own batch.
  [[gnu::noinline]] Result<void> wait_for_send_lock();
  // `bindable` is the type of window that this way of posting may bind.
  Result<void> check_and_stage(const ibv_send_wr& wr, ibv_mw_type bindable);
  Result<void> check_bind(const ibv_send_wr& wr, ibv_mw_type bindable) const;
  Result<void> check_group(const ibv_gid& group, std::uint16_t lid);

  SpinLock send_lock_;  // Taken before the receive lock, and before any of a provider's.
  bool signals_all_;
  TypeSet type_bit_;
  unsigned simple_opcodes_ = 0;  // They are the first few.
  ibv_qp_cap capacities_;
  std::unique_ptr<RequestBatch> batch_;
};

inline QueuePair& object_of(ibv_qp_ex* qp) { return static_cast<QueuePair&>(*qp); }
inline QueuePair& object_of(ibv_qp* qp) { return object_of(reinterpret_cast<ibv_qp_ex*>(qp)); }

// Providers get a copy of `attr` in which the fields that do not apply are zero.
Result<QueuePair*> create_queue_pair(Context& context, ibv_qp_init_attr_ex& attr);
Result<QueuePair*> open_shared_queue_pair(Context& context, const ibv_qp_open_attr& attr);

// For providers, whose limits differ. Programs search for the inline limit by creating QPs.
Result<void> check_inline_capacity(const ibv_qp_cap& capacities, std::uint32_t limit);
// Refuses send_ops_flags beyond `supported`.
Result<void> check_send_ops(const Context& context, std::uint64_t asked, std::uint64_t supported);
[[gnu::cold]] Failure refuse_full_send_queue(std::uint32_t capacity);
[[gnu::cold]] Failure refuse_full_receive_queue(std::uint32_t capacity);

}  // namespace verbena
