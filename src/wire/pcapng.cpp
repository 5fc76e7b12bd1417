#include "wire/pcapng.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "wire/big_endian.h"
#include "wire/grh.h"
#include "wire/roce.h"

namespace verbena::wire {
namespace {

// Blocks are in the writer's byte order, which the section header shows.
constexpr std::uint32_t kSectionBlock = 0x0a0d'0d0a;
constexpr std::uint32_t kInterfaceBlock = 1;
constexpr std::uint32_t kPacketBlock = 6;

struct Prologue {
  BlockStart section{kSectionBlock, 28};
  std::uint32_t byte_order = 0x1a2b'3c4d;
  std::array<std::uint16_t, 2> version{1, 0};
  std::array<std::int32_t, 2> section_length{-1, -1};  // Unknown.
  std::uint32_t section_end = 28;

  BlockStart interface { kInterfaceBlock, 32 };
  std::array<std::uint16_t, 2> link_type{1, 0};  // Ethernet.
  std::uint32_t snap_length = 0;                 // No limit.
  std::array<std::uint16_t, 2> resolution_option{9, 1};
  std::array<std::uint8_t, 4> resolution{9};  // Decimal places.
  std::uint32_t end_of_options = 0;
  std::uint32_t interface_end = 32;
};
static_assert(sizeof(Prologue) == 28 + 32);

struct PacketBlockHeader {
  BlockStart start;
  std::uint32_t interface;
  std::array<std::uint32_t, 2> time;  // The high half first.
  std::uint32_t captured_length;
  std::uint32_t original_length;
};

using Mac = std::array<std::uint8_t, 6>;
struct EthernetHeader {
  Mac destination;
  Mac source;
  BigEndian<2> type;
};

constexpr std::uint8_t kUdp = 17;

struct Ipv4Header {
  std::uint8_t version_and_length;
  std::uint8_t traffic_class;
  BigEndian<2> length;
  BigEndian<2> identification;
  BigEndian<2> fragment;
  std::uint8_t hop_limit;
  std::uint8_t protocol;
  BigEndian<2> checksum;
  std::array<std::uint8_t, 4> source;
  std::array<std::uint8_t, 4> destination;
};

struct Ipv6Header {
  BigEndian<4> version_class_and_label;
  BigEndian<2> payload_length;
  std::uint8_t protocol;
  std::uint8_t hop_limit;
  Gid source;
  Gid destination;
};

struct UdpHeader {
  BigEndian<2> source_port;
  BigEndian<2> destination_port;
  BigEndian<2> length;
  BigEndian<2> checksum;
};

// RFC 1071. Only the last piece may have an odd length.
class InternetChecksum {
 public:
  InternetChecksum& add(std::span<const std::byte> bytes) {
    for (std::size_t at = 0; at < bytes.size(); ++at) {
      sum_ += std::to_integer<std::uint32_t>(bytes[at]) << (at % 2 == 0 ? 8 : 0);
    }
    return *this;
  }
  template <class Header>
  InternetChecksum& add_header(const Header& header) {
    return add(std::as_bytes(std::span(&header, 1)));
  }
  [[nodiscard]] std::uint32_t value() const {
    const std::uint32_t folded = (sum_ & 0xffff) + (sum_ >> 16);
    return ~(folded + (folded >> 16)) & 0xffff;
  }

 private:
  std::uint32_t sum_ = 0;
};

// We never see the real ones, so these are locally administered, and end as the address does.
Mac mac_of(const Gid& gid) {
  return {static_cast<std::uint8_t>(is_multicast(gid) ? 3 : 2),
          0x56,
          gid[12],
          gid[13],
          gid[14],
          gid[15]};
}

void append_network_headers(const Frame& frame, std::span<const std::byte> packet, std::byte*& at) {
  constexpr std::uint32_t kDoNotFragment = 0x4000;
  const Envelope& envelope = frame.envelope;
  const bool ipv4 = is_ipv4(envelope.destination);
  const auto length = static_cast<std::uint32_t>(sizeof(UdpHeader) + packet.size());
  UdpHeader udp{envelope.source_port, kRocePort, length, 0};
  put_field(at, EthernetHeader{mac_of(envelope.destination), mac_of(envelope.source),
                               ipv4 ? 0x0800U : 0x86ddU});
  if (ipv4) {
    Ipv4Header ip{0x45,
                  frame.traffic_class,
                  length + std::uint32_t{sizeof ip},
                  envelope.identification,
                  kDoNotFragment,
                  frame.hop_limit,
                  kUdp};
    std::copy_n(&envelope.source[kIpv4InGid], ip.source.size(), ip.source.begin());
    std::copy_n(&envelope.destination[kIpv4InGid], ip.destination.size(), ip.destination.begin());
    ip.checksum = InternetChecksum().add_header(ip).value();
    put_field(at, ip);
  } else {
    Ipv6Header ip{0, length, 0, kUdp, envelope.source, envelope.destination};  // The pseudo-header.
    const std::uint32_t sum = InternetChecksum().add_header(ip).add_header(udp).add(packet).value();
    udp.checksum = sum != 0 ? sum : 0xffff;  // IPv6 does not let it be left out.
    ip.version_class_and_label =
        6U << 28 | std::uint32_t{frame.traffic_class} << 20 | (frame.flow_label & 0xfffff);
    ip.protocol = kUdp;
    ip.hop_limit = frame.hop_limit;
    put_field(at, ip);
  }
  put_field(at, udp);
}

}  // namespace

std::span<const std::byte> capture_prologue() {
  static constexpr Prologue kPrologue;
  return std::as_bytes(std::span(&kPrologue, 1));
}

std::size_t encode_block(const Frame& frame, std::span<const std::byte> packet, std::byte* out) {
  std::byte* const start = out + sizeof(PacketBlockHeader);
  std::byte* at = start;
  append_network_headers(frame, packet, at);
  at = std::ranges::copy(packet, at).out;
  const auto captured = static_cast<std::uint32_t>(at - start);
  at = std::fill_n(at, -captured % 4, std::byte{0});
  const auto length = static_cast<std::uint32_t>(at - out + sizeof(std::uint32_t));
  put_field(at, length);
  put_field(out, PacketBlockHeader{{kPacketBlock, length}, 0, {}, captured, captured});
  return length;
}

void stamp_blocks(std::span<std::byte> blocks, std::uint64_t nanoseconds) {
  for (PacketBlockHeader header{}; !blocks.empty(); blocks = blocks.subspan(header.start.length)) {
    std::memcpy(&header, blocks.data(), sizeof header);
    header.time = {static_cast<std::uint32_t>(nanoseconds >> 32),
                   static_cast<std::uint32_t>(nanoseconds)};
    std::memcpy(blocks.data(), &header, sizeof header);
  }
}

bool is_plausible(const BlockStart& start) {
  return (start.type == kPacketBlock || start.type == kInterfaceBlock ||
          start.type == kSectionBlock) &&
         start.length >= kShortestBlock && start.length % 4 == 0;
}

}  // namespace verbena::wire
