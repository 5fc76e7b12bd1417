// Deciding whether a call is about one of our files.
//
// The real call goes first, and only a failure can make us look at its path. So a call that
// succeeds costs one more jump, and a bad pointer is still the kernel's to refuse.
#pragma once

#include <fcntl.h>

#include <cerrno>
#include <type_traits>

#include "sysfs/interface.h"

// Weak, in case a library of the user's has taken the place of our libibverbs.
extern "C" [[gnu::weak, gnu::visibility("default")]] const verbena::sysfs::Interface*
verbena_device_files();

namespace verbena::shim {

using sysfs::File;

// So each function and its 64 twin can share their code.
static_assert(sizeof(struct stat) == sizeof(struct stat64) && sizeof(dirent) == sizeof(dirent64));

struct Place {
  int directory = AT_FDCWD;
  const char* path = nullptr;
  bool follow_link = true;
};

inline Place place_at(int directory, const char* path, int flags) {
  return {directory, path, (flags & AT_SYMLINK_NOFOLLOW) == 0};
}

// These only compare bytes, and take null. The first gives what follows one of our top directories.
const char* below_top(const char* path);
bool is_top(const char* path);
bool may_be_ours(const char* path);

// It asks the kernel, and leaves errno alone.
bool is_our_descriptor(int descriptor);
// Whether a call that has just failed deserves a second look.
bool may_have_missed(const Place& place);

template <class Returned>
Returned failure(int code) {
  errno = code;
  if constexpr (std::is_pointer_v<Returned>) {
    return nullptr;
  } else {
    return -1;
  }
}

template <class Returned>
bool has_failed(Returned result) {
  if constexpr (std::is_pointer_v<Returned>) {
    return result == nullptr;
  } else {
    return result < 0;
  }
}

// Gives `serve` the file at `place`, or calls `otherwise`. It is a frame of its own, since a File
// is more than a signal handler's stack may have to spare.
template <class Serve, class Otherwise>
[[gnu::noinline, gnu::cold]] auto with_file(const Place& place, Serve serve, Otherwise otherwise) {
  if (verbena_device_files == nullptr) return otherwise();
  const int before = errno;
  File file;
  const int code = verbena_device_files()->find(sysfs::kInterfaceVersion, place.directory,
                                                place.path, place.follow_link, file);
  errno = before;
  if (code == sysfs::kNotOurs) return otherwise();
  return code == 0 ? serve(file) : failure<decltype(otherwise())>(code);
}

// Calls `real` with the path. If that missed a file of ours, `ours` answers. If the path only
// passed through our tree, `real` gets a second, absolute one.
template <class Real, class Ours>
auto route(const Place& place, Real real, Ours ours) {
  const int before = errno;
  const auto result = real(place.path);
  if (!has_failed(result) || !may_have_missed(place)) [[likely]]
    return result;
  const auto serve = [&](const File& file) -> decltype(real(place.path)) {
    errno = before;
    return file.is_real ? real(file.path.data()) : ours(file);
  };
  return with_file(place, serve, [&] { return result; });
}

}  // namespace verbena::shim
