#include "core/sysfs.h"

#include <fcntl.h>
#include <infiniband/verbs.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "core/descriptor.h"

namespace verbena {

const char* sysfs_root() {
  static constinit std::array<char, IBV_SYSFS_PATH_MAX + 1> root{};
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    const char* chosen = secure_getenv("SYSFS_PATH");
    std::string_view path = chosen != nullptr ? chosen : "/sys";
    while (path.ends_with('/')) path.remove_suffix(1);
    path.copy(root.data(), root.size() - 1);
  });
  return root.data();
}

Result<int> read_sysfs_file(const char* directory, const char* file, std::span<char> out) {
  const std::string path = text("{}/{}", directory, file);
  const auto refuse = [&](int code) {
    return with_voice(Voice::kNever,
                      fail(code, "cannot read {}: {}", quote(path), errno_text(code)));
  };
  const NoCancel no_cancel;
  const Result<Descriptor> opened =
      Descriptor::adopt(open(path.c_str(), O_RDONLY | O_CLOEXEC), "open it");
  if (!opened) return refuse(opened.error().code);
  ssize_t length = read(opened->get(), out.data(), out.size());
  if (length < 0) return refuse(errno);
  if (length > 0 && out[length - 1] == '\n') --length;
  if (static_cast<std::size_t>(length) == out.size()) return refuse(EOVERFLOW);
  out[length] = '\0';
  return static_cast<int>(length);
}

}  // namespace verbena
