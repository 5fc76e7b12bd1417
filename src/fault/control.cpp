#include "fault/control.h"

#include <unistd.h>

#include <array>
#include <cstring>

namespace verbena::fault {

std::string control_prefix() { return text("verbena/{}/", geteuid()); }

SocketName SocketName::of(std::string_view fabric, int pid) {
  SocketName name;
  char* path = &name.address.sun_path[1];
  const std::size_t size = text("{}{}{}{}", control_prefix(), fabric, kControlInfix, pid)
                               .copy(path, sizeof name.address.sun_path - 1);
  name.size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + size);
  return name;
}

Result<void> bind_control(int socket, const SocketName& name) {
  const int on = 1;
  if (setsockopt(socket, SOL_SOCKET, SO_PASSCRED, &on, sizeof on) != 0 ||
      bind(socket, name.get(), name.size) != 0) {
    return fail_errno("bind an abstract Unix socket");
  }
  return {};
}

std::optional<ControlMessage> receive_control(int socket, std::size_t most) {
  ControlMessage message{.text = std::string(most, '\0')};
  iovec part{message.text.data(), most};
  // The credentials come first and fill it, so the kernel closes any descriptors that were sent.
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
  msghdr header{.msg_name = &message.sender.address,
                .msg_namelen = sizeof message.sender.address,
                .msg_iov = &part,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
  const ssize_t size = recvmsg(socket, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size < 0) return std::nullopt;
  message.text.resize(static_cast<std::size_t>(size));
  message.sender.size = header.msg_namelen;
  const cmsghdr* first = CMSG_FIRSTHDR(&header);
  if (first != nullptr && first->cmsg_level == SOL_SOCKET && first->cmsg_type == SCM_CREDENTIALS) {
    std::memcpy(&message.credentials, CMSG_DATA(first), sizeof message.credentials);
  }
  return message;
}

Result<void> send_control(int socket, const SocketName& name, std::string_view message) {
  sockaddr_un address = name.address;
  iovec part{const_cast<char*>(message.data()), message.size()};
  msghdr header{.msg_name = &address, .msg_namelen = name.size, .msg_iov = &part, .msg_iovlen = 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred))> control{};
  // Left alone, the kernel names the real user. It takes no ids that the namespace does not map.
  if (getuid() != geteuid()) {
    const cmsghdr kind{CMSG_LEN(sizeof(ucred)), SOL_SOCKET, SCM_CREDENTIALS};
    const ucred effective{getpid(), geteuid(), getegid()};
    std::memcpy(control.data(), &kind, sizeof kind);
    std::memcpy(&control[CMSG_LEN(0)], &effective, sizeof effective);
    header.msg_control = control.data();
    header.msg_controllen = control.size();
  }
  if (sendmsg(socket, &header, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
    return fail_errno("send to the process");
  }
  return {};
}

}  // namespace verbena::fault
