// Posted receives, of a queue pair or shared.
#pragma once

#include <span>
#include <vector>

#include "core/domains.h"
#include "transport/scatter_list.h"
#include "transport/work_queue.h"

namespace verbena::transport {

// A slot of the queue. Its scatter list follows it, with room for one entry at least.
struct PostedReceive {
  std::uint64_t wr_id;
  std::uint32_t sge_count;

  [[nodiscard]] const ibv_sge& first_piece() const {
    return *reinterpret_cast<const ibv_sge*>(this + 1);
  }
};

// A receive that a message has begun to fill. It is a copy, since a shared queue moves on.
struct ClaimedReceive {
  std::uint64_t wr_id = 0;
  DomainId domain = nullptr;
  std::uint32_t srq_number = 0;  // XRC only.
  std::uint32_t sge_count = 0;
  std::vector<ibv_sge> entries;  // As long as the longest list that it can be given.

  // For ReceiveQueue::use_next().
  auto copier() {
    return [this](const PostedReceive& posted, DomainId its_domain) {
      wr_id = posted.wr_id;
      domain = its_domain;
      sge_count = posted.sge_count;
      copy_scatter_list(entries.data(), {&posted.first_piece(), sge_count});
      return true;
    };
  }
  [[nodiscard]] std::span<const ibv_sge> list() const { return {entries.data(), sge_count}; }
  [[nodiscard]] std::uint64_t room() const {
    std::uint64_t bytes = 0;
    for (const ibv_sge& piece : list()) bytes += piece.length;
    return bytes;
  }
};

class ReceiveQueue : public WorkQueue {
 public:
  // Sets the capacity, keeping what is posted, which must fit. `lender` may be null.
  Result<void> allocate(std::uint32_t capacity, std::uint32_t max_sge, DomainId domain,
                        ProtectionDomain* lender, Kind kind);

  [[nodiscard]] std::uint32_t max_sge() const { return max_sge_; }
  [[nodiscard]] std::uint32_t waiting() const { return posted() - claimed_; }
  // The receive that has `place` others waiting before it.
  [[nodiscard]] const PostedReceive& waiting_at(std::uint32_t place) const {
    return at(claimed_ + place);
  }

  void stage(std::uint64_t wr_id, std::span<const ibv_sge> list) {
    PostedReceive& slot = at(stage_one());
    slot = {wr_id, static_cast<std::uint32_t>(list.size())};
    copy_scatter_list(reinterpret_cast<ibv_sge*>(&slot + 1), list);
  }
  void clear() {
    claimed_ = 0;
    clear_counts();
  }

  // Shows `use` the oldest receive and its domain, and takes it off if that returns true.
  template <class Use>
  [[nodiscard]] bool use_next(Use use) {
    if (claimed_ == posted() || !use(at(claimed_), domain_)) return false;
    ++claimed_;
    return true;
  }

 private:
  [[nodiscard]] PostedReceive& at(std::uint32_t position) const {
    return *reinterpret_cast<PostedReceive*>(memory_.data() + (position & mask_) * stride_);
  }

  QueueMemory memory_;
  DomainId domain_ = nullptr;
  std::size_t stride_ = 0;
  std::uint32_t max_sge_ = 0;
  std::uint32_t mask_ = 0;
  std::uint32_t claimed_ = 0;
};

}  // namespace verbena::transport
