// Whether a process at the other end of a Unix socket is this user's. Anyone may bind, connect to
// or send to an abstract name, so both ends ask.
#pragma once

#include <sys/socket.h>

#include "core/result.h"

namespace verbena {

// Should the kernel give no credentials, they are nobody's.
inline constexpr ucred kUnknownPeer{.pid = 0, .uid = static_cast<uid_t>(-1)};

// Fails with EPERM if it is not, or if our user namespace makes it impossible to tell.
Result<void> check_own_user(const ucred& peer);

}  // namespace verbena
