// Posted receives, of a queue pair or shared. Staging and committing work as in SendQueue.
#pragma once

#include <atomic>
#include <bit>
#include <span>
#include <vector>

#include "core/domains.h"
#include "transport/key_table.h"

namespace verbena::transport {

// A receive that a message has begun to fill. It is a copy, since a shared queue moves on.
struct ClaimedReceive {
  std::uint64_t wr_id = 0;
  std::uint64_t room = 0;
  DomainId domain = nullptr;
  std::uint32_t srq_number = 0;  // XRC only.
  std::uint32_t sge_count = 0;
  std::vector<ibv_sge> entries;  // As long as the longest list that it can be given.
};

class ReceiveQueue {
 public:
  // Sets the capacity, keeping what is posted, which must fit. `lender` may be null.
  Result<void> allocate(std::uint32_t capacity, std::uint32_t max_sge, DomainId domain,
                        ProtectionDomain* lender, Kind kind);

  [[nodiscard]] std::uint32_t capacity() const { return capacity_; }
  [[nodiscard]] std::uint32_t max_sge() const { return max_sge_; }
  [[nodiscard]] std::uint32_t waiting() const { return posted_ - claimed_; }
  [[nodiscard]] bool is_full() const {
    return staged_ - released_.load(std::memory_order_acquire) >= capacity_;
  }
  std::atomic<std::uint32_t>& released() { return released_; }

  void stage(const ibv_recv_wr& request) {
    Header& header = at(staged_++);
    header = {request.wr_id, static_cast<std::uint32_t>(request.num_sge)};
    for (int i = 0; i < request.num_sge; ++i) list_of(header)[i] = request.sg_list[i];
  }
  void commit() { posted_ = staged_; }
  void clear() { released_ = claimed_ = posted_ = staged_ = 0; }

  [[nodiscard]] bool claim(ClaimedReceive& receive) {
    if (claimed_ == posted_) return false;
    Header& header = at(claimed_++);
    receive.wr_id = header.wr_id;
    receive.domain = domain_;
    receive.sge_count = header.sge_count;
    receive.room = 0;
    for (std::uint32_t i = 0; i < header.sge_count; ++i) {
      receive.entries[i] = list_of(header)[i];
      receive.room += receive.entries[i].length;
    }
    return true;
  }

 private:
  struct Header {
    std::uint64_t wr_id;
    std::uint32_t sge_count;
  };
  static ibv_sge* list_of(Header& header) { return reinterpret_cast<ibv_sge*>(&header + 1); }
  [[nodiscard]] std::size_t stride() const { return sizeof(Header) + max_sge_ * sizeof(ibv_sge); }
  [[nodiscard]] Header& at(std::uint32_t position) const {
    return *reinterpret_cast<Header*>(memory_.data() + (position & mask_) * stride());
  }

  QueueMemory memory_;
  DomainId domain_ = nullptr;
  std::uint32_t capacity_ = 0;
  std::uint32_t max_sge_ = 0;
  std::uint32_t mask_ = 0;
  std::uint32_t staged_ = 0;
  std::uint32_t posted_ = 0;
  std::uint32_t claimed_ = 0;
  std::atomic<std::uint32_t> released_{0};
};

}  // namespace verbena::transport
