// Preloaded, this makes the kernel look older, so that the fallbacks run against a real driver.
// It takes away RDMA netlink and the verbs ioctl, and with OLDER_KERNEL=legacy extended commands.
#include <errno.h>
#include <linux/netlink.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

_Atomic int older_kernel_refused_commands;

enum { kInfiniBandMajor = 231 };

static int refuse(int code) {
  errno = code;
  return -1;
}

int socket(int domain, int type, int protocol) {
  if (domain == AF_NETLINK && protocol == NETLINK_RDMA) return refuse(EPROTONOSUPPORT);
  return (int)syscall(SYS_socket, domain, type, protocol);
}

int ioctl(int fd, unsigned long request, ...) {
  if (request == RDMA_VERBS_IOCTL) return refuse(ENOTTY);
  va_list rest;
  va_start(rest, request);
  void* argument = va_arg(rest, void*);
  va_end(rest);
  return (int)syscall(SYS_ioctl, fd, request, argument);
}

static int is_extended_command(int fd, const void* bytes, size_t size) {
  struct ib_uverbs_cmd_hdr header;
  struct stat status;
  if (size < sizeof header || fstat(fd, &status) != 0) return 0;
  memcpy(&header, bytes, sizeof header);
  return S_ISCHR(status.st_mode) && major(status.st_rdev) == kInfiniBandMajor &&
         (header.command & IB_USER_VERBS_CMD_FLAG_EXTENDED) != 0;
}

ssize_t write(int fd, const void* bytes, size_t size) {
  const char* age = secure_getenv("OLDER_KERNEL");
  if (age != NULL && strcmp(age, "legacy") == 0 && is_extended_command(fd, bytes, size)) {
    ++older_kernel_refused_commands;
    return refuse(EOPNOTSUPP);
  }
  return syscall(SYS_write, fd, bytes, size);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
