#include "providers/uverbs/node.h"

#include <fcntl.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <unistd.h>

namespace verbena::uverbs {
namespace {

const char* advice_for(int code) {
  switch (code) {
    case EIO:
      return "; the device may have been removed";
    case EACCES:
      return "; without the verbs ioctl, only the process and user that opened a device can use it";
    case ENOMEM:
      return "; queues and regions count against the limit on locked memory (ulimit -l)";
    case EBUSY:
      return "; an object that a forked child made and did not destroy may still use it";
    case EFAULT:
      return "; is all of the memory mapped, and writable if the device is to write it?";
    default:
      return "";
  }
}

}  // namespace

Result<Node> Node::open(const char* path, std::uint32_t driver_id) {
  const NoCancel no_cancel;
  Result<Descriptor> opened = Descriptor::adopt(::open(path, O_RDWR | O_CLOEXEC), "open it");
  if (!opened) return fail(opened.error().code, "{}: {}", path, opened.error().reason);
  Node node;
  node.descriptor_ = std::move(*opened);
  node.driver_id_ = driver_id;

  // Only a kernel that understood all else would say that a command has no room for its response.
  constexpr Command<ib_uverbs_query_device> kProbe{kQueryDevice.code, kQueryDevice.name};
  Message probe(kProbe, {}, {});
  node.uses_ioctl_ =
      ioctl(node.descriptor(), RDMA_VERBS_IOCTL, probe.for_ioctl(driver_id).data()) < 0 &&
      errno == ENOSPC;
  return node;
}

Result<void> Node::send(Message& message, const char* name, void* response) const {
  ssize_t outcome = 0;
  if (uses_ioctl_) {
    outcome = ioctl(descriptor(), RDMA_VERBS_IOCTL, message.for_ioctl(driver_id_).data());
  } else {
    const NoCancel no_cancel;
    const std::span<const std::byte> bytes = message.for_write();
    outcome = write(descriptor(), bytes.data(), bytes.size());
  }
  if (outcome < 0) {
    const int code = errno;
    return fail(code, "the kernel refused {}: {}{}", name, errno_text(code), advice_for(code));
  }
  message.deliver(response);
  return {};
}

Result<Mapping> Node::map(std::uint64_t offset, std::size_t size, int protection) const {
  return Mapping::of_file(descriptor(), size, protection, static_cast<off_t>(offset));
}

}  // namespace verbena::uverbs
