#include "fuzz/guarded_memory.h"

#include <sanitizer/asan_interface.h>

#include <cstring>

#include "fuzz/targets.h"
#include "support/request.h"

namespace verbena::fuzz {
namespace {

constexpr std::size_t kGuardSize = 512;
constexpr std::uint32_t kWindowMargin = 256;
constexpr int kSecret = 0xa5;
constexpr int kPublic = 0x11;

struct Layout {
  std::size_t size;
  unsigned access;
};
constexpr unsigned kEveryRight =
    test::kFullAccess | test::kAccessFlushGlobal | IBV_ACCESS_RELAXED_ORDERING;
// By Region. The large ones hold more than a ring's largest record.
constexpr std::array<Layout, kRegionCount> kLayouts = {{
    {40 << 10, kEveryRight},
    {40 << 10, IBV_ACCESS_REMOTE_READ},
    {2 << 10, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND},
    {96 << 10, IBV_ACCESS_LOCAL_WRITE},
    {2 << 10, kEveryRight},
}};

}  // namespace

GuardedMemory::GuardedMemory() {
  ibv_device** devices = made(ibv_get_device_list(nullptr));
  context_ = made(ibv_open_device(*devices));
  ibv_free_device_list(devices);
  pd_ = made(ibv_alloc_pd(context_));
  foreign_pd_ = made(ibv_alloc_pd(context_));

  std::size_t size = kGuardSize;
  for (const Layout& layout : kLayouts) size += layout.size + kGuardSize;
  bytes_ = std::vector<std::byte>(size);
  expected_ = std::vector<std::byte>(size);
  std::size_t at = kGuardSize;
  for (std::size_t kind = 0; kind < kRegionCount; ++kind) {
    const Layout& layout = kLayouts.at(kind);
    ibv_pd* pd = static_cast<Region>(kind) == Region::kForeign ? foreign_pd_ : pd_;
    regions_.at(kind) = made(ibv_reg_mr(pd, &bytes_[at], layout.size, layout.access));
    at += layout.size + kGuardSize;
  }
  fill();
}

GuardedMemory::~GuardedMemory() {
  set_guards_poisoned(false);
  for (ibv_mr* each : regions_) insist(ibv_dereg_mr(each) == 0, "a region can be deregistered");
  insist(ibv_dealloc_pd(pd_) == 0 && ibv_dealloc_pd(foreign_pd_) == 0 &&
             ibv_close_device(context_) == 0,
         "the device can be closed");
}

ibv_sge GuardedMemory::whole(Region kind) const {
  const ibv_mr& mr = *region(kind);
  return {reinterpret_cast<std::uintptr_t>(mr.addr), static_cast<std::uint32_t>(mr.length),
          mr.lkey};
}

ibv_sge GuardedMemory::window() const {
  const ibv_sge all = whole(Region::kWindowed);
  return {all.addr + kWindowMargin, all.length - 2 * kWindowMargin, all.lkey};
}

std::size_t GuardedMemory::offset_of(const ibv_sge& range) const {
  return range.addr - reinterpret_cast<std::uintptr_t>(bytes_.data());
}

ibv_sge GuardedMemory::lend(std::uint32_t size) {
  constexpr std::uint32_t kGap = 16;
  const ibv_sge all = whole(Region::kLocal);
  const ibv_sge slice{all.addr + lent_, std::min(size, all.length - lent_), all.lkey};
  lent_ = std::min(all.length, (lent_ + slice.length) / kGap * kGap + 2 * kGap);
  return slice;
}

void GuardedMemory::take_back(const ibv_sge& slice) {
  std::memcpy(&expected_[offset_of(slice)], &bytes_[offset_of(slice)], slice.length);
}

void GuardedMemory::check_and_restore() {
  set_guards_poisoned(false);
  take_back(whole(Region::kOpen));
  take_back(window());
  insist(std::memcmp(bytes_.data(), expected_.data(), bytes_.size()) == 0,
         "a peer changes only what it has the right to, and a request's memory until it completes");
  fill();
}

void GuardedMemory::fill() {
  std::memset(bytes_.data(), kSecret, bytes_.size());
  for (const ibv_sge& range : {whole(Region::kOpen), whole(Region::kReadOnly), window()}) {
    std::memset(&bytes_[offset_of(range)], kPublic, range.length);
  }
  std::memcpy(expected_.data(), bytes_.data(), bytes_.size());
  lent_ = 0;
  set_guards_poisoned(true);
}

// AddressSanitizer then stops at the very access, and at one that only reads.
void GuardedMemory::set_guards_poisoned(bool poisoned) {
  ASAN_UNPOISON_MEMORY_REGION(bytes_.data(), bytes_.size());
  if (!poisoned) return;
  ASAN_POISON_MEMORY_REGION(bytes_.data(), bytes_.size());
  for (const ibv_mr* each : regions_) ASAN_UNPOISON_MEMORY_REGION(each->addr, each->length);
}

void GuardedMemory::check_no_secret_in(std::span<const std::byte> payload) {
  // Longer than damage to a packet could make by chance.
  constexpr std::array<std::uint8_t, 8> kRun = {kSecret, kSecret, kSecret, kSecret,
                                                kSecret, kSecret, kSecret, kSecret};
  if (payload.size() < kRun.size()) return;
  const bool starts = std::memcmp(payload.data(), kRun.data(), kRun.size()) == 0;
  const bool ends = std::memcmp(payload.last(kRun.size()).data(), kRun.data(), kRun.size()) == 0;
  insist(!starts && !ends, "a peer sees only what it has the right to");
}

GuardedMemory& lasting_memory() {
  static auto* const memory = new GuardedMemory;
  return *memory;
}

}  // namespace verbena::fuzz
