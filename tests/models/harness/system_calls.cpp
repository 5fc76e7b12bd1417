// The libc functions through which a library reaches the node. All else passes through.
//
// Each is defined under a name of ours and exported under libc's, so that fortified and 64-bit
// redirections in the system's headers cannot rename it.
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include <array>
#include <atomic>
#include <cstdarg>

#include "harness/kernel.h"

namespace verbena::model {
namespace {

// By descriptor. Read without the lock, since every write and close in the process asks.
std::array<std::atomic<bool>, 65536> open_nodes;

bool is_open_node(int file) {
  return static_cast<std::size_t>(file) < open_nodes.size() && open_nodes[file];
}

bool names_node(const char* path) {
  return path != nullptr && std::strcmp(path, "/dev/infiniband/uverbs0") == 0;
}

// A stock library checks for a character device with the number that sysfs gives.
const char* real_path(const char* path) { return names_node(path) ? "/dev/null" : path; }

// The definition that ours hides. It needs no guard to initialise: a sanitizer that is starting up
// calls mmap before it can serve one.
template <class Function>
class Hidden {
 public:
  constexpr explicit Hidden(const char* name) : name_(name) {}
  auto operator()(auto... arguments) {
    if (address_ == nullptr) address_ = dlsym(RTLD_NEXT, name_);
    return reinterpret_cast<Function*>(address_.load())(arguments...);
  }

 private:
  const char* name_;
  std::atomic<void*> address_ = nullptr;
};

int fail_with(int code) {
  errno = code;
  return -1;
}

int open_path(const char* path, int flags, mode_t mode) {
  static constinit Hidden<int(const char*, int, ...)> next("open");
  const int file = next(real_path(path), flags, mode);
  if (file >= 0 && names_node(path)) open_nodes.at(file) = true;
  return file;
}

}  // namespace

#define REPLACES(name) __asm__(name) __attribute__((visibility("default")))
extern "C" {
int model_open(const char* path, int flags, ...) REPLACES("open");
int model_open64(const char* path, int flags, ...) REPLACES("open64")
    __attribute__((alias("open")));
int model_fortified_open(const char* path, int flags) REPLACES("__open_2");
int model_stat(const char* path, void* status) REPLACES("stat");
int model_stat64(const char* path, void* status) REPLACES("stat64");
int model_versioned_stat(int version, const char* path, void* status) REPLACES("__xstat");
int model_socket(int family, int type, int protocol) REPLACES("socket");
int model_ioctl(int file, unsigned long request, ...) REPLACES("ioctl");
ssize_t model_write(int file, const void* data, std::size_t size) REPLACES("write");
void* model_mmap(void* address, std::size_t size, int protection, int flags, int file, off_t offset)
    REPLACES("mmap");
void* model_mmap64(void* address, std::size_t size, int protection, int flags, int file,
                   off_t offset) REPLACES("mmap64");
int model_close(int file) REPLACES("close");
}

int model_open(const char* path, int flags, ...) {
  std::va_list rest;
  va_start(rest, flags);
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = creates ? va_arg(rest, mode_t) : 0;
  va_end(rest);
  return open_path(path, flags, mode);
}

int model_fortified_open(const char* path, int flags) { return open_path(path, flags, 0); }

int model_stat(const char* path, void* status) {
  static constinit Hidden<decltype(model_stat)> next("stat");
  return next(real_path(path), status);
}

int model_stat64(const char* path, void* status) { return model_stat(path, status); }

int model_versioned_stat(int /*version*/, const char* path, void* status) {
  return model_stat(path, status);
}

// With no netlink and no ioctl of the core's, a library falls back on sysfs and write().
int model_socket(int family, int type, int protocol) {
  static constinit Hidden<decltype(model_socket)> next("socket");
  if (family == AF_NETLINK && protocol == NETLINK_RDMA) return fail_with(EPROTONOSUPPORT);
  return next(family, type, protocol);
}

int model_ioctl(int file, unsigned long request, ...) {
  static constinit Hidden<decltype(model_ioctl)> next("ioctl");
  std::va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  if (!is_open_node(file)) return next(file, request, argument);
  constexpr unsigned kFirstDriverId = 0x1000;
  auto* call = static_cast<ib_uverbs_ioctl_hdr*>(argument);
  if (request != RDMA_VERBS_IOCTL || call->object_id < kFirstDriverId) return fail_with(ENOTTY);
  const std::scoped_lock held(Kernel::instance().lock);
  try {
    Kernel::instance().adapter().call_method(*call);
    return 0;
  } catch (const Refusal& refusal) {
    return fail_with(refusal.code);
  }
}

ssize_t model_write(int file, const void* data, std::size_t size) {
  static constinit Hidden<decltype(model_write)> next("write");
  if (!is_open_node(file)) return next(file, data, size);
  const std::scoped_lock held(Kernel::instance().lock);
  try {
    Kernel::instance().execute(file, {static_cast<const std::byte*>(data), size});
    return static_cast<ssize_t>(size);
  } catch (const Refusal& refusal) {
    return fail_with(refusal.code);
  }
}

void* model_mmap(void* address, std::size_t size, int protection, int flags, int file,
                 off_t offset) {
  static constinit Hidden<decltype(model_mmap)> next("mmap");
  if ((flags & MAP_ANONYMOUS) || !is_open_node(file)) {
    void* start = next(address, size, protection, flags, file, offset);
    if ((flags & MAP_ANONYMOUS) && start != MAP_FAILED) note_anonymous_mapping(start, size);
    return start;
  }
  const std::scoped_lock held(Kernel::instance().lock);
  return Memory::map(offset, address, size, protection, flags);
}

void* model_mmap64(void* address, std::size_t size, int protection, int flags, int file,
                   off_t offset) {
  return model_mmap(address, size, protection, flags, file, offset);
}

int model_close(int file) {
  static constinit Hidden<decltype(model_close)> next("close");
  if (is_open_node(file)) {
    const std::scoped_lock held(Kernel::instance().lock);
    open_nodes[file] = false;
    Kernel::instance().release(file);
  }
  return next(file);
}

}  // namespace verbena::model
