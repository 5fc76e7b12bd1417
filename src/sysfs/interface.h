// What the preloaded shim asks of libibverbs. Both should come from one build.
#pragma once

#include <dirent.h>
#include <sys/stat.h>

#include <array>
#include <climits>

namespace verbena::sysfs {

// These two may exist already, and then show our entries beside the kernel's.
inline constexpr const char* kClassDirectory = "/sys/class/infiniband";
inline constexpr const char* kNodeDirectory = "/dev/infiniband";
// What the links in the first lead to.
inline constexpr const char* kDeviceDirectory = "/sys/devices/virtual/verbena";
// How each of our entries in those three begins.
inline constexpr const char* kEntryPrefix = "verbena";

// An open file or directory of ours is a memfd with this mode, and with its path in its name. So
// there is no table of descriptors to keep right across dup, close, fork and exec.
inline constexpr mode_t kDescriptorMode = S_IFREG | S_ISVTX | 0444;

struct File {
  bool is_real;  // The kernel has it, at `path`.
  mode_t mode;   // 0 if we add nothing to what the kernel has.
  ino_t inode;
  int open_error;
  std::array<char, 256> text;  // A file's contents, or a link's target.
  std::array<char, PATH_MAX> path;
};

inline constexpr int kNotOurs = -1;

// Changes with anything in this file. `find` stays first, as does its first parameter.
inline constexpr unsigned kInterfaceVersion = 1;

struct Interface {
  // Returns 0, an errno value or kNotOurs, which is all that a shim of another version gets. A
  // relative path starts at a descriptor from open(), and an empty one means that descriptor.
  int (*find)(unsigned version, int descriptor, const char* path, bool follow_link, File& found);
  // These return -1 and set errno on failure. The entries are the caller's to free().
  int (*open)(const File& file, int flags);
  int (*list)(const File& directory, dirent64*& entries);
};

}  // namespace verbena::sysfs
