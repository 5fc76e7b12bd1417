// The shim's way in. A missing file is no failed verb, so it is not explained or recorded.
#include "abi/boundary.h"
#include "sysfs/view.h"

namespace verbena {
namespace {

// Our own file calls go through the shim too, and must reach the kernel.
constinit thread_local bool is_serving_a_file = false;

// Returns what `body` does, or -1 with errno set.
template <std::invocable Body>
int file_boundary(Body body) {
  const Unobserved unobserved;
  const NoCancel no_cancel;
  int result = -1;
  is_serving_a_file = true;
  try {
    result = body();
  } catch (...) {
    errno = classify_exception().code;
  }
  is_serving_a_file = false;
  return result;
}

int find_device_file(unsigned version, int descriptor, const char* path, bool follow_link,
                     sysfs::File& found) {
  if (is_serving_a_file) return sysfs::kNotOurs;
  int verdict = sysfs::kNotOurs;
  const int failed = file_boundary([&] {
    if (version == sysfs::kInterfaceVersion) {
      verdict = sysfs::find_file(descriptor, path, follow_link, found);
    } else {
      explain({}, fail(ELIBBAD,
                       "no device files are shown: libverbena-shim.so has interface {}, and "
                       "libibverbs.so.1 {}; run with one Verbena",
                       version, sysfs::kInterfaceVersion)
                      .value());
    }
    return 0;
  });
  return failed != 0 ? errno : verdict;
}

int open_device_file(const sysfs::File& file, int flags) {
  return file_boundary([&] { return sysfs::open_file(file, flags); });
}

int list_device_files(const sysfs::File& directory, dirent64*& entries) {
  return file_boundary([&] { return sysfs::list_directory(directory, entries); });
}

}  // namespace

VERBENA_EXPORT const sysfs::Interface* verbena_device_files() {
  static constexpr sysfs::Interface kInterface{find_device_file, open_device_file,
                                               list_device_files};
  return &kInterface;
}

}  // namespace verbena
