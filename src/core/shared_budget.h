// How many objects the other contexts of a software device hold, in this process and in the rest of
// its fabric: an adapter's max_qp and its kin are for all its users together.
//
// Each context shows a count as the length of a read lock on the network namespace's inode. So
// there is no file and no daemon, the scope is that of the fabric's socket names, and the kernel
// takes back what a dead process held. Read locks block nobody, and that inode can have no others.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "core/descriptor.h"
#include "core/explain.h"

namespace verbena {

// Without /proc it sees no other context. The caller serialises add() and after_fork().
class SharedBudget {
 public:
  SharedBudget(std::string_view fabric, std::string_view device);

  // Shows one object more or fewer.
  void add(Kind kind, int change);
  [[nodiscard]] std::int64_t held_here(Kind kind) const {
    return held_[static_cast<std::size_t>(kind)];
  }
  [[nodiscard]] std::int64_t held_by_others(Kind kind) const;
  // The inherited objects stay the parent's.
  void after_fork();

 private:
  void take_seat();
  [[nodiscard]] std::int64_t offset(Kind kind, std::int64_t seat) const;
  bool lock(short type, std::int64_t start, std::int64_t length) const;

  Descriptor inode_;
  std::int64_t base_;
  std::int64_t seat_ = 0;
  std::array<std::atomic<std::int64_t>, static_cast<std::size_t>(Kind::kCount)> held_{};
};

}  // namespace verbena
