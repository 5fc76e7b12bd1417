#include "wire/icrc.h"

#include <endian.h>

#include <array>
#include <cstring>

#include "wire/big_endian.h"
#include "wire/crc32.h"
#include "wire/grh.h"
#include "wire/roce.h"

namespace verbena::wire {
namespace {

// The headers as the CRC sees them: ones for InfiniBand's local header, and for each field that may
// change on the way. The CRC's start cancels the first four ones.
struct CoveredIpv4 {
  std::array<std::byte, 20> padding{};
  BigEndian<4> local_header = ~0U;
  BigEndian<2> version_and_service = 0x45ff;
  BigEndian<2> length;
  BigEndian<2> identification;
  BigEndian<2> dont_fragment = 0x4000;
  BigEndian<4> life_protocol_checksum = 0xff11'ffff;
  std::array<std::uint8_t, 4> source{};
  std::array<std::uint8_t, 4> destination{};
};
struct CoveredIpv6 {
  BigEndian<4> local_header = ~0U;
  BigEndian<4> version_class_flow = 0x6fff'ffff;
  BigEndian<2> length;
  BigEndian<2> protocol_and_hops = 0x11ff;
  Gid source{};
  Gid destination{};
};
constexpr std::size_t kUdpSize = 8;
constexpr std::size_t kIpv4Size = 20;
constexpr std::size_t kCongestionOffset = 4;

template <class Ip>
struct Covered {
  Ip ip;
  BigEndian<2> source_port;
  BigEndian<2> destination_port = kRocePort;
  BigEndian<2> length;
  BigEndian<2> checksum = 0xffff;
  std::array<std::byte, kBaseHeaderSize> base{};
};

// It is filled in place: a copy would have to wait for the small stores that made the original.
template <class Ip>
CrcHead complete(Covered<Ip>& covered, std::uint16_t source_port,
                 std::span<const std::byte> packet) {
  covered.source_port = source_port;
  covered.length = static_cast<std::uint32_t>(kUdpSize + packet.size());
  std::memcpy(covered.base.data(), packet.data(), kBaseHeaderSize);
  covered.base[kCongestionOffset] = std::byte{0xff};
  return std::as_bytes(std::span<const Covered<Ip>, 1>(&covered, 1));
}

// `checksum` is given the headers as they are covered, and the rest of the packet but its ICRC.
template <class Byte, class Checksum>
std::uint32_t icrc_of(const Envelope& envelope, std::span<Byte> packet, Checksum checksum) {
  const std::span<Byte> body =
      packet.subspan(kBaseHeaderSize, packet.size() - kBaseHeaderSize - kIcrcSize);
  const auto udp_length = static_cast<std::uint32_t>(kUdpSize + packet.size());
  if (!is_ipv4(envelope.destination)) {
    Covered<CoveredIpv6> covered;
    covered.ip.length = udp_length;
    covered.ip.source = envelope.source;
    covered.ip.destination = envelope.destination;
    return checksum(complete(covered, envelope.source_port, packet), body);
  }
  Covered<CoveredIpv4> covered;
  CoveredIpv4& ip = covered.ip;
  ip.length = udp_length + std::uint32_t{kIpv4Size};
  ip.identification = envelope.identification;
  std::memcpy(ip.source.data(), &envelope.source[kIpv4InGid], ip.source.size());
  std::memcpy(ip.destination.data(), &envelope.destination[kIpv4InGid], ip.destination.size());
  return checksum(complete(covered, envelope.source_port, packet), body);
}

constexpr std::uint32_t multiply(std::uint32_t left, std::uint32_t right) {
  std::uint32_t product = 0;
  for (; left != 0; left <<= 1) {
    product ^= right & -(left >> 31);
    right = times_x(right);
  }
  return product;
}

// Entry n is x^(-32 n), which takes the register back over n words of zeros.
constexpr auto kRewinds = [] {
  constexpr std::size_t kMostWords = (kIpv4Size + kUdpSize + kMaxPacketSize) / 4;
  std::array<std::uint32_t, kMostWords> table{};
  std::uint32_t power = kCrcOne;
  for (std::uint32_t& entry : table) {
    entry = power;
    for (int bit = 0; bit < 32; ++bit) power = over_x(power);
  }
  return table;
}();

void put_icrc(std::span<std::byte> packet, std::uint32_t icrc) {
  const std::uint32_t stored = htole32(icrc);
  std::memcpy(packet.last(kIcrcSize).data(), &stored, kIcrcSize);
}

}  // namespace

void seal(const Envelope& envelope, std::span<std::byte> packet) {
  put_icrc(packet, icrc_of(envelope, packet, crc32));
}

void fill_and_seal(const Envelope& envelope, std::span<std::byte> packet, std::size_t position,
                   std::span<const std::byte> payload) {
  put_icrc(packet, icrc_of(envelope, packet, [&](CrcHead head, std::span<std::byte> body) {
             return copy_and_crc32(head, body, position - kBaseHeaderSize, payload);
           }));
}

std::optional<std::uint16_t> verify(const Envelope& envelope, std::span<const std::byte> packet) {
  std::uint32_t carried = 0;
  std::memcpy(&carried, packet.last(kIcrcSize).data(), kIcrcSize);
  const std::uint32_t difference = le32toh(carried) ^ icrc_of(envelope, packet, crc32);
  if (difference == 0) [[likely]]
    return envelope.identification;

  // The CRC is linear, so rewinding the difference to the header's second word gives what would
  // have to differ there. Its first half is the identification.
  const std::size_t bytes = kIpv4Size - 4 + kUdpSize + packet.size() - kIcrcSize;
  if (!is_ipv4(envelope.destination) || bytes % 4 != 0 || bytes / 4 >= kRewinds.size()) {
    return std::nullopt;
  }
  const std::uint32_t word = multiply(difference, kRewinds[bytes / 4]);
  if (word >> 16 != 0) return std::nullopt;
  return envelope.identification ^ __builtin_bswap16(static_cast<std::uint16_t>(word));
}

}  // namespace verbena::wire
