// Makes the packets that a correct peer of the program's QPs would send next, with the right keys,
// numbers and PSNs, and then spoils as few or as many of their fields as the input says.
#pragma once

#include <deque>
#include <optional>

#include "fuzz/program.h"
#include "wire/roce.h"

namespace verbena::fuzz {

struct Forgery {
  wire::Headers headers;
  std::vector<std::byte> payload;
};

class Forger {
 public:
  // A packet may carry that much, or a path MTU if that is more.
  Forger(const Program& program, std::size_t most_payload)
      : program_(program), most_payload_(most_payload) {}

  Forgery request(Input& input);
  // To the oldest request of the program's that has had none.
  Forgery answer(Input& input);
  // Takes note of a packet that the device has sent.
  void hear(const wire::Packet& packet, std::span<const std::byte> payload);

 private:
  struct Asked {
    wire::Packet packet;
    std::uint32_t psn_count;
  };
  struct Stream {
    const Program::Qp* qp = nullptr;
    std::uint32_t life = 0;
    std::uint32_t psn = 0;
    wire::Packet message;  // Whose packets are being sent.
    std::uint32_t left = 0;
    std::vector<Forgery> history;
    std::deque<Asked> asked;

    [[nodiscard]] std::uint8_t mtu_shift() const {
      return static_cast<std::uint8_t>(qp->settings.mtu + 7);
    }
  };

  Stream& stream(std::size_t index);
  [[nodiscard]] Forgery addressed(const Stream& to, wire::Packet packet) const;
  [[nodiscard]] std::uint32_t cut(const Stream& to, std::uint32_t left, Input& input) const;
  void begin_message(Stream& to, Input& input) const;
  void aim(wire::Packet& packet, Input& input) const;

  const Program& program_;
  std::size_t most_payload_;
  std::array<Stream, Program::kQpCount> streams_;
};

}  // namespace verbena::fuzz
