// Reading the kernel's attribute files.
#pragma once

#include <span>

#include "core/result.h"

namespace verbena {

// "/sys", or SYSFS_PATH as it was at the first call. It lives as long as the process.
const char* sysfs_root();

// Leaves the file's text in `out` as a C string, without its last newline, and returns its length.
// Failures are silent, since callers read files in order to learn whether they exist.
Result<int> read_sysfs_file(const char* directory, const char* file, std::span<char> out);

}  // namespace verbena
