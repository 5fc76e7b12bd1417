#include "core/profile.h"

#include <limits>

namespace verbena {
namespace {

constexpr auto kFigureRules = [] {
  using enum Figure;
  constexpr std::uint64_t kInt = std::numeric_limits<int>::max();
  constexpr std::uint64_t kAny = std::numeric_limits<std::uint64_t>::max();
  return std::to_array<FigureRule>({
      {kMaxMrSize, "max_mr_size", 1, kAny},
      {kMaxQp, "max_qp", 1, kInt},
      {kMaxQpWr, "max_qp_wr", 1, kInt},
      {kMaxSge, "max_sge", 1, kInt},
      {kMaxSgeRd, "max_sge_rd", 1, kInt},
      {kMaxCq, "max_cq", 1, kInt},
      {kMaxCqe, "max_cqe", 1, kInt},
      {kMaxMr, "max_mr", 1, kInt},
      {kMaxPd, "max_pd", 1, kInt},
      {kMaxQpRdAtom, "max_qp_rd_atom", 0, kInt},
      {kMaxQpInitRdAtom, "max_qp_init_rd_atom", 0, kInt},
      {kMaxMw, "max_mw", 0, kInt},
      {kMaxMcastGrp, "max_mcast_grp", 0, kInt},
      {kMaxMcastQpAttach, "max_mcast_qp_attach", 0, kInt},
      {kMaxAh, "max_ah", 0, kInt},
      {kMaxSrq, "max_srq", 0, kInt},
      {kMaxSrqWr, "max_srq_wr", 1, kInt},
      {kMaxSrqSge, "max_srq_sge", 1, kInt},
      {kMaxDmSize, "max_dm_size", 0, kAny},
      {kNumCompVectors, "num_comp_vectors", 1, kInt},
      {kActiveMtu, "active_mtu", 256, 4096},
      {kMaxMsgSz, "max_msg_sz", 1, std::numeric_limits<std::uint32_t>::max()},
      {kGidTblLen, "gid_tbl_len", 1, 4096},
      {kMaxInlineData, "max_inline_data", 0, kInt},
      {kAtomics, "atomics"},
      {kUc, "uc"},
      {kUd, "ud"},
      {kXrc, "xrc"},
      {kSendWithImm, "send_with_imm"},
      {kFlush, "flush"},
      {kAtomicWrite, "atomic_write"},
      {kMwType2, "mw_type_2"},
      {kSrqResize, "srq_resize"},
      {kOdp, "odp"},
      {kImplicitOdp, "implicit_odp"},
      {kTimestamps, "timestamps"},
  });
}();
static_assert(kFigureRules.size() == static_cast<std::size_t>(Figure::kCount) &&
              std::ranges::is_sorted(kFigureRules, {}, &FigureRule::figure));

}  // namespace

std::span<const FigureRule> figure_rules() { return kFigureRules; }

}  // namespace verbena
