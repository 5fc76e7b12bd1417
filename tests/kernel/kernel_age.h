// What older_kernel.c has taken away from this run.
#pragma once

#include <cstdlib>
#include <string_view>

namespace verbena::test {

inline bool kernel_has_ioctl() { return secure_getenv("OLDER_KERNEL") == nullptr; }

inline bool kernel_has_extended_commands() {
  const char* age = secure_getenv("OLDER_KERNEL");
  return age == nullptr || std::string_view(age) != "legacy";
}

}  // namespace verbena::test
