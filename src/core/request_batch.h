// The work-request API (ibv_wr_post(3)): builders and setters fill in one request at a time, and
// each is staged as soon as it is whole. Nothing is posted unless the whole batch is good.
#pragma once

#include <pthread.h>

#include <atomic>
#include <optional>
#include <span>
#include <vector>

#include "core/queue_pair.h"

namespace verbena {

class RequestBatch {
 public:
  RequestBatch(QueuePair& queue_pair, std::uint64_t send_ops);

  void start();
  Result<void> complete();
  void abort();
  [[nodiscard]] bool is_open_here() const {
    return pthread_equal(opener_.load(std::memory_order_relaxed), pthread_self()) != 0;
  }

  // Begins a request; `fill` sets the opcode's own fields.
  template <class Fill>
  void build(unsigned code, Fill fill) {
    if (!begin(code)) [[unlikely]]
      return;
    fill(pending_);
    if (lacking_ == 0) stage();
  }
  void flush(std::uint32_t rkey, std::uint64_t address, std::size_t length, std::uint8_t type,
             std::uint8_t level);

  void set_scatter_list(const ibv_sge* list, std::size_t count);
  void set_inline(const ibv_data_buf* pieces, std::size_t count);
  void set_datagram_address(ibv_ah* ah, std::uint32_t qp_number, std::uint32_t qkey);
  void set_xrc_queue(std::uint32_t srq_number);

  // Fails the batch. The first failure is the one that complete() reports.
  void spoil(Failure failure);

 private:
  // The setters that the pending request still waits for.
  static constexpr std::uint8_t kData = 1;
  static constexpr std::uint8_t kAddress = 2;

  bool begin(unsigned code);
  bool accept_setter(std::uint8_t setter);
  void settle_pending();
  void stage();
  void close();

  QueuePair& queue_pair_;
  std::uint64_t send_ops_;
  std::atomic<pthread_t> opener_{};
  std::uint8_t address_setter_;  // kAddress on the QP types that have one.
  std::uint8_t lacking_ = 0;
  std::optional<Error> failure_;
  ibv_send_wr pending_{};
  // The caller's data, for as long as a request waits for its address or is being joined up.
  std::vector<ibv_sge> kept_list_;
  std::vector<std::byte> kept_bytes_;
};

}  // namespace verbena
