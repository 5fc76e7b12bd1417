#include "providers/bnxt_re/work_queue.h"

#include <algorithm>
#include <bit>

namespace verbena::bnxt_re {
namespace {

RingShape shape_with_spare(std::uint32_t spare, std::uint32_t requests, std::uint32_t max_qp_wr) {
  const std::uint32_t depth = std::min(std::bit_ceil(requests + spare), max_qp_wr + spare);
  return {depth, depth - spare};
}

}  // namespace

// One entry tells a full ring from an empty one, and the adapter needs 128 more of a send ring.
RingShape RingShape::for_sends(std::uint32_t requests, std::uint32_t max_qp_wr) {
  return shape_with_spare(1 + 128, requests, max_qp_wr);
}

RingShape RingShape::for_receives(std::uint32_t requests, std::uint32_t max_qp_wr) {
  return shape_with_spare(1, requests, max_qp_wr);
}

void WorkQueue::reset() {
  staged_ = {};
  posted_.store({});
  oldest_.store(0);
  flushing_.store(false);
}

}  // namespace verbena::bnxt_re
