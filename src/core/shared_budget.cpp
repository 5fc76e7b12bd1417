#include "core/shared_budget.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "core/hash.h"

namespace verbena {
namespace {

// A lock's offset, from the top: the device, the kind, the context's seat, and room for its count.
constexpr int kCountBits = 21;
constexpr int kSeatBits = 12;
constexpr int kKindBits = 4;
constexpr int kDeviceBits = 63 - kKindBits - kSeatBits - kCountBits;
constexpr std::int64_t kSeats = 1 << kSeatBits;
static_assert(static_cast<int>(Kind::kCount) < 1 << kKindBits);

struct LockedRange {
  std::int64_t start;
  std::int64_t end;
};

std::int64_t hash_of_device(std::string_view name) {
  const std::uint64_t hash = stable_hash(std::as_bytes(std::span(name)));
  return static_cast<std::int64_t>((hash ^ (hash >> 32)) % (std::uint64_t{1} << kDeviceBits));
}

// Any one that overlaps `range` and was not taken through `descriptor`.
std::optional<LockedRange> foreign_lock(int descriptor, LockedRange range) {
  struct flock query {
    .l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = range.start,
    .l_len = range.end - range.start
  };
  if (query.l_len <= 0 || fcntl(descriptor, F_OFD_GETLK, &query) != 0) return std::nullopt;
  if (query.l_type == F_UNLCK || query.l_len == 0) return std::nullopt;
  return LockedRange{query.l_start, query.l_start + query.l_len};
}

}  // namespace

SharedBudget::SharedBudget(std::string_view fabric, std::string_view device)
    : base_(hash_of_device(text("{}/{}/{}", geteuid(), fabric, device))) {
  take_seat();
}

std::int64_t SharedBudget::offset(Kind kind, std::int64_t seat) const {
  return (((base_ << kKindBits) + static_cast<int>(kind)) * kSeats + seat) << kCountBits;
}

bool SharedBudget::lock(short type, std::int64_t start, std::int64_t length) const {
  struct flock range {
    .l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length
  };
  return fcntl(inode_.get(), F_OFD_SETLK, &range) == 0;
}

// Sitting down before looking means that two who race for a seat cannot both keep it.
void SharedBudget::take_seat() {
  const int opened = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
  if (opened < 0) return;
  Result<Descriptor> inode = Descriptor::adopt(opened, "open the network namespace");
  if (!inode) return;
  inode_ = std::move(*inode);
  const std::int64_t first = getpid();
  for (std::int64_t tried = 0; tried < kSeats; ++tried) {
    seat_ = (first + tried) % kSeats;
    const std::int64_t start = offset(Kind::kNone, seat_);
    if (!lock(F_RDLCK, start, 1)) break;
    if (!foreign_lock(inode_.get(), {start, start + 1})) return;
    lock(F_UNLCK, start, 1);
  }
  inode_.close();
}

void SharedBudget::add(Kind kind, int change) {
  const std::int64_t before = held_[static_cast<std::size_t>(kind)].fetch_add(change);
  const std::int64_t position = std::min(before, before + change);
  if (inode_ && position + 1 < (1 << kCountBits)) {
    lock(change > 0 ? F_RDLCK : F_UNLCK, offset(kind, seat_) + position, 1);
  }
}

std::int64_t SharedBudget::held_by_others(Kind kind) const {
  std::int64_t total = 0;
  std::vector<LockedRange> unsearched = {{offset(kind, 0), offset(kind, kSeats)}};
  while (inode_ && !unsearched.empty()) {
    const LockedRange range = unsearched.back();
    unsearched.pop_back();
    const std::optional<LockedRange> found = foreign_lock(inode_.get(), range);
    if (!found) continue;
    // Whole seats are set aside, since a count may grow while we look.
    const std::int64_t seat_start = found->start >> kCountBits << kCountBits;
    // Anyone can take a lock of any length, which could overflow the sum.
    total += std::min(found->end, range.end) - std::max(found->start, range.start);
    unsearched.push_back({range.start, seat_start});
    unsearched.push_back({std::max(found->end, seat_start + (1 << kCountBits)), range.end});
  }
  return total;
}

void SharedBudget::after_fork() {
  inode_.close();
  for (std::atomic<std::int64_t>& held : held_) held = 0;
  take_seat();
}

}  // namespace verbena
