#include "core/own_user.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <charconv>

#include "core/descriptor.h"

namespace verbena {
namespace {

// The id under which a user namespace shows every user that it does not map.
uid_t overflow_user() {
  uid_t user = 65534;
  const int file = open("/proc/sys/kernel/overflowuid", O_RDONLY | O_CLOEXEC);
  if (file < 0) return user;
  std::array<char, 16> digits{};
  if (read(file, digits.data(), digits.size()) > 0) {
    std::from_chars(digits.begin(), digits.end(), user);
  }
  close(file);
  return user;
}

// Returns 0, or an errno value: EPERM if it belongs to a user namespace outside our own.
int ask_who_owns_the_network() {
  const int network = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
  if (network < 0) return errno;
  const int owner = ioctl(network, NS_GET_USERNS);
  const int code = owner < 0 ? errno : 0;
  if (owner >= 0) close(owner);
  close(network);
  return code;
}

}  // namespace

Result<void> check_own_user(const ucred& peer) {
  if (peer.uid != geteuid()) {
    return fail(EPERM, "process {} belongs to user {}, and a fabric is for one user", peer.pid,
                peer.uid);
  }
  const NoCancel no_cancel;
  if (peer.uid != overflow_user()) return {};
  // Unmapped users can reach our names only in a network namespace that is not our own.
  const int code = ask_who_owns_the_network();
  if (code == EPERM) {
    return fail(EPERM,
                "process {} may be anyone's, since this user namespace shows other users as {} "
                "too; map yours to another id, or make a network namespace within it",
                peer.pid, peer.uid);
  }
  if (code == EMFILE || code == ENFILE || code == ENOMEM) {
    return fail(code, "cannot check a peer's user: {}", errno_text(code));
  }
  return {};
}

}  // namespace verbena
