#include "fuzz/roce_peer.h"

#include "fuzz/machine.h"
#include "fuzz/targets.h"
#include "wire/icrc.h"

namespace verbena::fuzz {
namespace {

constexpr std::size_t kBaseHeaderSize = 12;

void seal_from(const wire::Gid& source, std::uint16_t identification, std::span<std::byte> packet) {
  if (packet.size() < kBaseHeaderSize + wire::kIcrcSize) return;
  wire::seal({source, kOwnHost, kSourcePort, identification}, packet);
}

}  // namespace

std::vector<std::byte> RocePeer::encode(const Forgery& forgery) {
  const std::size_t position = wire::payload_position(forgery.headers.packet);
  std::vector<std::byte> bytes(wire::kMaxOverhead + kBaseHeaderSize + forgery.payload.size());
  std::ranges::copy(forgery.payload, &bytes[position]);
  bytes.resize(wire::encode(forgery.headers, forgery.payload.size(), bytes.data()).size());
  return bytes;
}

Program::PeerPlace RocePeer::place() const { return {kPeerHost, 0x123}; }

void RocePeer::send(const Forgery& forgery, Input& input) {
  enum class Way : std::uint8_t { kAlone, kJoined, kDamaged, kUnsealed, kFromStranger };
  using enum Way;
  const Way way = input.pick({kAlone, kAlone, kAlone, kAlone, kAlone, kJoined, kDamaged, kDamaged,
                              kUnsealed, kFromStranger});
  const wire::Gid source = way == kFromStranger ? host(3) : kPeerHost;
  std::vector<std::byte> packet = encode(forgery);
  if (way == kDamaged)
    input.damage(std::span(packet).first(std::min(packet.size(), wire::kMaxOverhead)));
  if (way != kUnsealed) seal_from(source, 0, packet);
  if (joined_.empty()) segment_size_ = packet.size();
  joined_.insert(joined_.end(), packet.begin(), packet.end());
  if (way != kJoined)
    deliver({source, std::exchange(joined_, {}), static_cast<int>(segment_size_)});
}

void RocePeer::listen(const Listener& listener) {
  for (const Datagram& sent : std::exchange(sent_packets(), {})) {
    wire::Decoded decoded;
    insist(wire::decode(sent.bytes, decoded) == wire::Defect::kNone,
           "the device sends well-formed packets");
    listener(decoded.headers.packet, decoded.payload);
  }
}

// Any bytes at all, perhaps from the device's own address, as a sibling's probe is.
void RocePeer::meddle(const Program& /*program*/, Input& input) {
  const wire::Gid source = input.pick({kPeerHost, kOwnHost});
  const std::span given = std::as_bytes(input.bytes(input.below(64)));
  std::vector<std::byte> bytes(given.begin(), given.end());
  seal_from(source, input.byte(), bytes);
  deliver({source, std::move(bytes), input.byte()});
}

}  // namespace verbena::fuzz
