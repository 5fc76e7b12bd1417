// Packets on their way out of a socket. They are packed into the fewest datagrams, which leave in
// one system call.
#pragma once

#include <array>

#include "core/descriptor.h"
#include "core/spin_lock.h"
#include "net/transmitter.h"
#include "stats/net_counters.h"
#include "wire/icrc.h"
#include "wire/roce.h"

namespace verbena::capture {
class Capture;
}

namespace verbena::net {

class Outbox {
 public:
  // `socket` is bound, and outlives this.
  Outbox(const Descriptor& socket, stats::NetCounters& counters);
  // Before the first packet.
  void capture_to(capture::Capture& capture) { capture_ = &capture; }

  // For all below.
  SpinLock& lock() { return lock_; }
  // Room for the payload, to be filled and then committed; reserving again abandons it. The packet
  // must have an opcode, and its payload fit an MTU.
  std::byte* reserve(const Target& target, const wire::Headers& headers, std::size_t size);
  // In place of filling the room: commit() will copy from there. Not for an atomic's operands.
  void lend(const std::byte* payload) { lent_ = payload; }
  void commit();
  // Flips a bit in the ICRC of the packet just committed.
  void corrupt_last() { bytes_[used_ - 1] ^= std::byte{1}; }
  // What the kernel does not take is lost, as it could be anywhere on the way.
  void flush();

 private:
  static constexpr std::size_t kMostBytes = 65'535 - 48;  // Less IPv6's header and UDP's.
  static constexpr std::size_t kMostSegments = 64;
  // More would save few calls, and leave the cache before the kernel copies it.
  static constexpr std::size_t kCapacity = 260 << 10;

  [[nodiscard]] bool can_join(const Target& target, std::size_t size) const;
  void forget_abandoned();
  [[gnu::cold]] void capture_all();
  [[gnu::cold]] void recover(const Datagram& refused, int code);

  Transmitter transmitter_;
  stats::NetCounters& counters_;
  capture::Capture* capture_ = nullptr;
  SpinLock lock_;
  wire::Envelope envelope_;
  std::size_t count_ = 0;  // Of datagrams. The last is empty if its packet was abandoned.
  std::size_t used_ = 0;
  wire::Headers reserved_;
  std::size_t reserved_position_ = 0;
  std::size_t reserved_size_ = 0;
  const std::byte* lent_ = nullptr;
  std::array<Datagram, Transmitter::kMostDatagrams> datagrams_;
  alignas(kCacheLine) std::array<std::byte, kCapacity> bytes_;
};

}  // namespace verbena::net
