// Two processes, and the socket over which they set up their RDMA connection.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <functional>
#include <type_traits>

namespace verbena::demo {

// The other process.
class Peer {
 public:
  Peer(int socket, pid_t pid) : socket_(socket), pid_(pid) {}
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  ~Peer();

  [[nodiscard]] pid_t pid() const { return pid_; }

  // Both processes call these at the same point. They throw if the peer has gone.
  template <class T>
  [[nodiscard]] T exchange(const T& ours) const {
    static_assert(std::is_trivially_copyable_v<T>);
    T theirs{};
    exchange_bytes(&ours, &theirs, sizeof(T));
    return theirs;
  }
  void meet() const { (void)exchange(std::byte{}); }

 private:
  void exchange_bytes(const void* ours, void* theirs, std::size_t size) const;

  int socket_;
  pid_t pid_;
};

using Role = std::function<void(const Peer&)>;

// Runs `client` here and `server` in a child process, and returns whether both succeeded.
// What either throws is printed.
[[nodiscard]] bool run_in_two_processes(const Role& client, const Role& server);

}  // namespace verbena::demo
