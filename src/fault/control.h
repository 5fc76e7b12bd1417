// How `verbena fault` talks to a process: one datagram each way, over an abstract Unix socket that
// is named after the user, the fabric and the process. Anyone may send to such a name, or take one,
// so both ends check what the kernel says of the other.
//
// A request is "list", "add RULE" or "clear N", where 0 stands for all. An answer is kAccepted and
// the lines of RuleSet::list() that the request is about, or kRefused, a line with the process's
// version of Verbena, and the reason.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <optional>
#include <string>
#include <string_view>

#include "core/own_user.h"
#include "core/result.h"

namespace verbena::fault {

inline constexpr std::string_view kAccepted = "ok\n";
inline constexpr std::string_view kRefused = "no ";

// A process's name is "<prefix><fabric><infix><pid>".
std::string control_prefix();
inline constexpr std::string_view kControlInfix = "/faults/";

struct SocketName {
  static SocketName of(std::string_view fabric, int pid);
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t size = sizeof(sa_family_t);  // With no name, binding picks one.
};

// Binds a datagram socket, which from then on learns who sends to it.
Result<void> bind_control(int socket, const SocketName& name);

struct ControlMessage {
  std::string text;
  SocketName sender;
  ucred credentials = kUnknownPeer;
};
// Empty if none waits. What is beyond `most` bytes is cut off.
std::optional<ControlMessage> receive_control(int socket, std::size_t most);
Result<void> send_control(int socket, const SocketName& name, std::string_view message);

}  // namespace verbena::fault
