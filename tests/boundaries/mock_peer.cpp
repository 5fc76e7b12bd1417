#include "boundaries/mock_peer.h"

#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "link/shared_layout.h"
#include "support/assertions.h"

namespace verbena::test {
namespace {

Descriptor unix_socket(int type) {
  return Descriptor(require_system(socket(AF_UNIX, type | SOCK_CLOEXEC, 0), "socket"));
}

// `call` is bind or connect.
void use_name(decltype(connect) call, const Descriptor& socket, const std::string& name) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const std::size_t size = name.copy(&address.sun_path[1], sizeof address.sun_path - 1);
  require_system(call(socket.get(), reinterpret_cast<const sockaddr*>(&address),
                      static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + size)),
                 name);
}

Descriptor sealed_memory(std::size_t size) {
  Descriptor memory(require_system(memfd_create("mock", MFD_ALLOW_SEALING), "memfd_create"));
  require_system(ftruncate(memory.get(), static_cast<off_t>(size)), "ftruncate");
  require_system(fcntl(memory.get(), F_ADD_SEALS, F_SEAL_SHRINK), "fcntl");
  return memory;
}

}  // namespace

FabricNames::FabricNames(uid_t user)
    : prefix_("verbena/" + std::to_string(user) + '/' +
              // NOLINTNEXTLINE(concurrency-mt-unsafe): it is set before any thread starts.
              require_object(std::getenv("VERBENA_FABRIC"), "getenv") + '/') {}

Descriptor FabricNames::hold_slot(std::uint32_t slot) const {
  Descriptor listener = unix_socket(SOCK_SEQPACKET);
  use_name(bind, listener, prefix_ + std::to_string(slot));
  require_system(listen(listener.get(), SOMAXCONN), "listen");
  return listener;
}

Descriptor FabricNames::connect_to_slot(std::uint32_t slot) const {
  Descriptor link = unix_socket(SOCK_SEQPACKET);
  use_name(connect, link, prefix_ + std::to_string(slot));
  return link;
}

Descriptor FabricNames::hold(const std::string& name) const {
  Descriptor holder = unix_socket(SOCK_DGRAM);
  use_name(bind, holder, prefix_ + name);
  return holder;
}

Descriptor FabricNames::ask_about_faults(pid_t process, std::string_view request) const {
  Descriptor asker = hold("asker");
  use_name(connect, asker, prefix_ + "faults/" + std::to_string(process));
  require_system(send(asker.get(), request.data(), request.size(), 0), "send");
  return asker;
}

Descriptor accept_link(const Descriptor& listener) {
  await_readable(listener.get());
  return Descriptor(
      require_system(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC), "accept4"));
}

void greet(const Descriptor& link, std::uint32_t version) {
  const Descriptor segment = sealed_memory(sizeof(link::Segment));
  const Descriptor mailbox = sealed_memory(sizeof(link::Mailbox));
  const Descriptor doorbell(require_system(eventfd(0, EFD_NONBLOCK), "eventfd"));
  const std::array passed{segment.get(), mailbox.get(), doorbell.get()};
  std::array words{version, kMockSlot};
  iovec body{words.data(), sizeof words};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof passed)> control{};
  const msghdr message{nullptr, 0, &body, 1, control.data(), control.size()};
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  *rights = {CMSG_LEN(sizeof passed), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), passed.data(), sizeof passed);
  sendmsg(link.get(), &message, MSG_NOSIGNAL);  // The other end may have hung up already.
}

std::optional<HeardGreeting> await_greeting(const Descriptor& link) {
  await_readable(link.get());
  std::uint32_t version = 0;
  iovec body{&version, sizeof version};
  msghdr message{nullptr, 0, &body, 1};
  if (recvmsg(link.get(), &message, 0) <= 0) return std::nullopt;
  return HeardGreeting{version, (message.msg_flags & MSG_CTRUNC) != 0};
}

Address mock_address(const Device& device) {
  return {.path = device.path(), .qp_num = link::number_of(kMockSlot, 1)};
}

void serve_after_visitors(const Channel& test) {
  const Descriptor kept_for_mocks = FabricNames().hold_slot(kMockSlot);
  const Endpoint first;
  test.send(first.qp()->qp_num);
  passive_target(test);
}

testing::AssertionResult still_serves(Process& process) {
  const Endpoint writer = connect_over(process);
  const ibv_wc_status status =
      writer.execute({IBV_WR_RDMA_WRITE, {writer.sge(8)}, writer.peer_memory()});
  process.notify();
  const testing::AssertionResult exit = process.exits_cleanly();
  return status == IBV_WC_SUCCESS ? exit : testing::AssertionFailure() << status;
}

}  // namespace verbena::test
