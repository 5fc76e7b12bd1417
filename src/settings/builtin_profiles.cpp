// Each figure stands under its source. One that no public source gives is left out, and the device
// then keeps its own. Paths are within rdma-core 65, or within Linux's drivers/infiniband.
#include "settings/builtin_profiles.h"

#include <initializer_list>
#include <utility>

#include "core/parsing.h"

namespace verbena {
namespace {

void state(Profile& profile, std::initializer_list<std::pair<Figure, std::uint64_t>> figures) {
  for (const auto& [figure, value] : figures) profile[figure] = value;
}

void deny(Profile& profile, std::initializer_list<Figure> figures) {
  for (const Figure figure : figures) profile[figure] = 0;
}

// Linux gives each address one entry for each version of RoCE that the adapter speaks.
std::vector<GidSlot> gids_of_both_versions() {
  using enum GidSlot::Address;
  return {{kLinkLocal, true}, {kLinkLocal}, {kIpv4, true}, {kIpv4}};
}

// clang-format off
void describe_connectx_5(Profile& profile) {
  using enum Figure;
  // ibv_devinfo -v of part 4119 with firmware 16.23.1020, in github.com/open-mpi/ompi/pull/6137.
  state(profile, {{kMaxQp, 262'144}, {kMaxQpWr, 32'768}, {kMaxSge, 30}, {kMaxSgeRd, 30},
                  {kMaxCq, 16'777'216}, {kMaxCqe, 4'194'303}, {kMaxMr, 16'777'216},
                  {kMaxPd, 16'777'216}, {kMaxQpRdAtom, 16}, {kMaxQpInitRdAtom, 16}, {kAtomics, 1}});
  // Its device_cap_flags with firmware 16.27.1016, in github.com/openucx/ucx/issues/9830.
  state(profile, {{kXrc, 1}, {kMwType2, 1}, {kSrqResize, 0}});
  // providers/mlx5/qp.c posts neither.
  deny(profile, {kFlush, kAtomicWrite});
  // docs.nvidia.com/doca/sdk/rdma-over-converged-ethernet, on the GID table.
  profile.gids = gids_of_both_versions();
}

void describe_rxe(Profile& profile) {
  using enum Figure;
  // ibv_devinfo -v of Linux 6.1's rxe on an interface with an MTU of 1500.
  state(profile, {{kMaxQp, 1'048'560}, {kMaxQpWr, 1'048'576}, {kMaxSge, 32}, {kMaxSgeRd, 32},
                  {kMaxCq, 1'048'576}, {kMaxCqe, 32'767}, {kMaxMr, 524'287}, {kMaxPd, 1'048'576},
                  {kMaxQpRdAtom, 128}, {kMaxQpInitRdAtom, 128}, {kMaxMw, 524'287},
                  {kMaxMcastGrp, 8192}, {kMaxMcastQpAttach, 56}, {kMaxAh, 32'767},
                  {kMaxSrq, 917'503}, {kMaxSrqWr, 1'048'576}, {kMaxSrqSge, 27}, {kActiveMtu, 1024},
                  {kMaxMsgSz, 0x80'0000}, {kGidTblLen, 1024}, {kAtomics, 1}, {kMwType2, 1},
                  {kSrqResize, 1}});
  deny(profile, {kMaxDmSize, kXrc, kFlush, kAtomicWrite, kOdp, kImplicitOdp, kTimestamps});
  // RXE_MAX_INLINE_DATA in sw/rxe/rxe_param.h.
  state(profile, {{kMaxInlineData, 512}});
}

void describe_intel_e810(Profile& profile) {
  using enum Figure;
  // ibv_devinfo -v of part 5522 with firmware 1.74, in github.com/deepseek-ai/3FS/issues/192.
  state(profile, {{kMaxMrSize, 0x2000'0000'0000}, {kMaxQp, 4092}, {kMaxQpWr, 8127}, {kMaxSge, 6},
                  {kMaxSgeRd, 6}, {kMaxCq, 8189}, {kMaxCqe, 1'048'574}, {kMaxMr, 4'194'301},
                  {kMaxPd, 262'141}, {kMaxQpRdAtom, 8}, {kMaxQpInitRdAtom, 8},
                  {kMaxMcastGrp, 4096}, {kMaxMcastQpAttach, 8}, {kMaxAh, 131'072}});
  deny(profile, {kMaxMw, kMaxSrq, kAtomics, kXrc, kFlush, kAtomicWrite, kSrqResize, kOdp,
                 kImplicitOdp, kTimestamps});
  // providers/irdma: IRDMA_MAX_INLINE_DATA_SIZE in user.h, the QP types of uverbs.c, and the verbs
  // of umain.c.
  state(profile, {{kMaxInlineData, 101}, {kUc, 0}, {kMaxDmSize, 0}});
}

void describe_broadcom(Profile& profile) {
  using enum Figure;
  // hw/bnxt_re/bnxt_re.h: BNXT_RE_MAX_MR_SIZE and BNXT_RE_MAX_*_COUNT. Firmware may grant fewer.
  state(profile, {{kMaxMrSize, std::uint64_t{1} << 39}, {kMaxQp, 65'536}, {kMaxCq, 65'536},
                  {kMaxSrq, 65'536}, {kMaxMr, 262'144}, {kMaxMw, 262'144}});
  // hw/bnxt_re/qplib_sp.c: bnxt_qplib_get_dev_attr, for entries of a fixed size.
  state(profile, {{kMaxPd, 65'536}, {kMaxSge, 6}, {kMaxSgeRd, 6}});
  // hw/bnxt_re/ib_verbs.c: bnxt_re_query_device and bnxt_re_get_port_immutable.
  deny(profile, {kMaxMcastGrp, kMaxMcastQpAttach, kOdp, kImplicitOdp, kTimestamps});
  profile.gids = gids_of_both_versions();
  // providers/bnxt_re: BNXT_RE_MAX_INLINE_SIZE, the QP types and opcodes of verbs.c, and the verbs
  // of main.c.
  state(profile, {{kMaxInlineData, 96}});
  deny(profile, {kUc, kXrc, kFlush, kAtomicWrite, kMaxDmSize});
}

void describe_chelsio(Profile& profile) {
  using enum Figure;
  // providers/cxgb4/t4.h: T4_MAX_QP_DEPTH, _CQ_DEPTH, _NUM_PD, _RECV_SGE and _WRITE_INLINE.
  state(profile, {{kMaxQpWr, 8190}, {kMaxSrqWr, 8190}, {kMaxCqe, 65'518}, {kMaxPd, 65'536},
                  {kMaxSge, 4}, {kMaxSrqSge, 4}, {kMaxInlineData, 280}});
  // hw/cxgb4/provider.c: what c4iw_query_device sets, and what it leaves at zero.
  state(profile, {{kMaxSgeRd, 1}});
  deny(profile, {kMaxMw, kMaxMcastGrp, kMaxMcastQpAttach, kMaxAh, kMaxDmSize, kAtomics, kXrc,
                 kMwType2, kSrqResize, kOdp, kImplicitOdp, kTimestamps});
  // providers/cxgb4/qp.c: the opcodes that it posts. iWARP has only reliable connections.
  deny(profile, {kSendWithImm, kFlush, kAtomicWrite, kUc, kUd});
}
// clang-format on

struct Adapter {
  const char* name;
  void (*describe)(Profile& profile);
};

constexpr auto kAdapters = std::to_array<Adapter>({
    {"connectx-5", describe_connectx_5},
    {"broadcom", describe_broadcom},
    {"intel-e810", describe_intel_e810},
    {"chelsio", describe_chelsio},
    {"rxe", describe_rxe},
});

// The least of each figure, so that a program which runs here is within the limits of them all.
void describe_minimal(Profile& least) {
  for (const Adapter& adapter : kAdapters) {
    Profile each;
    adapter.describe(each);
    for (const FigureRule& rule : figure_rules()) {
      if (const std::optional<std::uint64_t> value = each[rule.figure]) {
        least[rule.figure] = least.cap(rule.figure, *value);
      }
    }
  }
  least[Figure::kGidTblLen].reset();  // Only rxe's is known, and it is the longest.
}

}  // namespace

Result<Profile> builtin_profile(std::string_view name) {
  std::vector<std::string> names;
  names.reserve(kAdapters.size() + 1);
  for (const Adapter& adapter : kAdapters) names.emplace_back(adapter.name);
  names.emplace_back("minimal");
  Result<std::size_t> index = find_word(name, names);
  if (!index) return pass_on(index);
  Profile profile{.name = names[*index]};
  (*index < kAdapters.size() ? kAdapters[*index].describe : describe_minimal)(profile);
  return profile;
}

}  // namespace verbena
