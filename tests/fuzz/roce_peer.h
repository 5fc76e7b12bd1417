// A peer on another machine. Its packets come in through the gateway's socket.
#pragma once

#include "fuzz/traffic.h"

namespace verbena::fuzz {

class RocePeer final : public Peer {
 public:
  // Without its ICRC.
  static std::vector<std::byte> encode(const Forgery& forgery);

  [[nodiscard]] Program::PeerPlace place() const override;
  [[nodiscard]] std::size_t most_payload() const override { return 0; }
  void send(const Forgery& forgery, Input& input) override;
  void listen(const Listener& listener) override;
  void meddle(const Program& program, Input& input) override;

 private:
  std::vector<std::byte> joined_;  // Packets that will come in one datagram with the next.
  std::size_t segment_size_ = 0;
};

}  // namespace verbena::fuzz
