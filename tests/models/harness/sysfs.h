// The files through which a library discovers the modelled device.
#pragma once

#include <cstdint>
#include <string>

#include "harness/adapter.h"

namespace verbena::model {

inline constexpr std::uint64_t kNodeGuid = 0x0200'00ff'fe00'0001;

// A tree in a temporary folder, which SYSFS_PATH names for as long as this lives.
class SysfsTree {
 public:
  explicit SysfsTree(const Identity& identity);
  ~SysfsTree();
  SysfsTree(const SysfsTree&) = delete;
  SysfsTree& operator=(const SysfsTree&) = delete;

 private:
  void put(const std::string& path, const std::string& line) const;

  std::string root_;
  int creator_;  // A forked child leaves the tree to its parent.
};

}  // namespace verbena::model
