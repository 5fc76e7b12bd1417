// Receive entries, and the shared receive queue. The kernel looks for receives when it needs one,
// so they have no doorbell.
#include <algorithm>
#include <cstring>

#include "providers/rxe/queues.h"

namespace verbena::rxe {
namespace {

class RxeSharedReceiveQueue final : public uverbs::KernelSharedReceiveQueue {
 public:
  RxeSharedReceiveQueue(uverbs::KernelContext& owner, const ibv_srq_init_attr_ex& attr,
                        uverbs::Handle created, Ring ring)
      : KernelSharedReceiveQueue(owner, attr, std::move(created)),
        ring_(std::move(ring)),
        max_sge_(attr.attr.max_sge) {}

 private:
  Result<void> stage_receive(const ibv_recv_wr& request) override {
    if (!ring_) [[unlikely]]
      return refuse_lost_ring();
    return stage_receive_in(ring_, request);
  }
  void commit_receives() override { ring_.publish(); }

  Result<void> apply(ibv_srq_attr& attr, int mask) override {
    // The command has no response, so the driver is told where to describe a new ring.
    mminfo place{};
    const rxe_modify_srq_cmd request{reinterpret_cast<std::uintptr_t>(&place)};
    VERBENA_TRY(modify_in_kernel(attr, mask, uverbs::sending(request)));
    if ((mask & IBV_SRQ_MAX_WR) == 0) return {};
    ring_ = {};
    Result<Ring> ring = map_receive_ring(node(), place, max_sge_);
    if (!ring) return pass_on(ring);
    ring_ = std::move(*ring);
    attr.max_wr = ring_.capacity();
    return {};
  }

  Ring ring_;
  std::uint32_t max_sge_;
};

}  // namespace

Result<Ring> map_receive_ring(const uverbs::Node& node, const mminfo& place,
                              std::uint32_t max_sge) {
  return Ring::map(node, place, kDataOffset<rxe_recv_wqe> + max_sge * sizeof(rxe_sge));
}

Result<void> stage_receive_in(Ring& ring, const ibv_recv_wr& request) {
  auto* entry = ring.stage<rxe_recv_wqe>();
  if (entry == nullptr) [[unlikely]]
    return refuse_full_receive_queue(ring.capacity());
  const std::span<const ibv_sge> pieces(request.sg_list, request.num_sge);
  std::uint64_t room = 0;
  for (const ibv_sge& piece : pieces) room += piece.length;

  std::memset(static_cast<void*>(entry), 0, kDataOffset<rxe_recv_wqe>);
  entry->wr_id = request.wr_id;
  entry->dma.length = entry->dma.resid = static_cast<std::uint32_t>(std::min(room, kMaxLength));
  entry->dma.num_sge = request.num_sge;
  static_assert(sizeof(ibv_sge) == sizeof(rxe_sge));
  std::ranges::copy(std::as_bytes(pieces), data_of(*entry));
  return {};
}

Made<SharedReceiveQueue> make_srq(uverbs::KernelContext& context, ibv_srq_init_attr_ex& attr) {
  rxe_create_srq_resp response{};
  Result<uverbs::Handle> created = context.create_srq(attr, uverbs::receiving(response));
  if (!created) return pass_on(created);
  Result<Ring> ring = map_receive_ring(context.node(), response.mi, attr.attr.max_sge);
  if (!ring) return pass_on(ring);
  attr.attr.max_wr = ring->capacity();
  return std::make_unique<RxeSharedReceiveQueue>(context, attr, std::move(*created),
                                                 std::move(*ring));
}

}  // namespace verbena::rxe
