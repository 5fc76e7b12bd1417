// An input as a series of turns, taken by the program, its peer, the library's thread and time.
#pragma once

#include <functional>

#include "fuzz/forger.h"

namespace verbena::fuzz {

// A way for packets to reach the device.
class Peer {
 public:
  Peer() = default;
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  virtual ~Peer() = default;

  using Listener = std::function<void(const wire::Packet&, std::span<const std::byte> payload)>;

  [[nodiscard]] virtual Program::PeerPlace place() const = 0;
  [[nodiscard]] virtual std::size_t most_payload() const = 0;
  // The input may damage it further, in the form in which it travels.
  virtual void send(const Forgery& forgery, Input& input) = 0;
  // Passes on what the device has sent.
  virtual void listen(const Listener& listener) = 0;
  // Does something other than send a packet.
  virtual void meddle(const Program& program, Input& input) = 0;
};

void play_traffic(Program& program, Peer& peer, Input& input);

// Lets the library finish with what an input has left behind.
void settle();

}  // namespace verbena::fuzz
