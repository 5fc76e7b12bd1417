#include "cli/demo/peer.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>

namespace verbena::demo {
namespace {

bool play(const char* name, const Role& role, const Peer& peer) try {
  role(peer);
  return true;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s (%s): %s\n", program_invocation_short_name, name, error.what());
  return false;
}

}  // namespace

Peer::~Peer() { close(socket_); }

void Peer::exchange_bytes(const void* ours, void* theirs, std::size_t size) const {
  const auto whole = static_cast<ssize_t>(size);
  if (send(socket_, ours, size, MSG_NOSIGNAL) != whole || recv(socket_, theirs, size, 0) != whole) {
    throw std::runtime_error("the other process has gone");
  }
}

bool run_in_two_processes(const Role& client, const Role& server) {
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets.data()) != 0) {
    std::perror("socketpair");
    return false;
  }
  std::signal(SIGCHLD, SIG_DFL);  // If it came to us ignored, the child's status would be lost.
  const pid_t child = fork();
  if (child < 0) {
    std::perror("fork");
    return false;
  }
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(sockets[0]);
    _exit(play("server", server, Peer(sockets[1], getppid())) ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  close(sockets[1]);
  const bool succeeded = play("client", client, Peer(sockets[0], child));
  int status = 0;
  return waitpid(child, &status, 0) == child && status == 0 && succeeded;
}

}  // namespace verbena::demo
