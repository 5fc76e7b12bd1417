#include "wire/roce.h"

#include <array>
#include <cstring>

#include "wire/big_endian.h"

namespace verbena::wire {
namespace {

struct BaseHeader {
  std::uint8_t opcode;  // From the top bit: service:3 operation:5.
  std::uint8_t flags;   // Solicited:1 migrated:1 pad:2 version:4.
  BigEndian<2> pkey;
  std::uint8_t congestion;  // FECN:1 BECN:1 reserved:6.
  BigEndian<3> dest_qp;
  std::uint8_t ack_request;  // Top bit only.
  BigEndian<3> psn;
};
static_assert(sizeof(BaseHeader) == kBaseHeaderSize &&
              offsetof(BaseHeader, dest_qp) == kDestQpOffset);

constexpr std::uint8_t kSolicitedBit = 0x80;
constexpr std::uint8_t kMigratedBit = 0x40;
constexpr unsigned kPadShift = 4;
constexpr std::uint8_t kVersionMask = 0x0f;
constexpr std::uint8_t kAckRequestBit = 0x80;
constexpr std::uint32_t kDefaultPartition = 0x7fff;
constexpr std::uint32_t kFullMember = 0x8000;

// What may follow the base header, in this order. The R_Key's header is split, since an atomic has
// no length.
enum Extension : std::uint8_t {
  kDatagram = 1U << 0,
  kSrq = 1U << 1,
  kFlushKind = 1U << 2,
  kTarget = 1U << 3,
  kLength = 1U << 4,
  kSyndrome = 1U << 5,
  kImmediateData = 1U << 6,
  kKeyToInvalidate = 1U << 7,
};
constexpr std::array<std::uint8_t, 8> kExtensionSizes = {8, 4, 4, 12, 4, 4, 4, 4};

constexpr std::uint8_t kAnySize = 0xff;
constexpr std::uint8_t kShapeFlags = kFirst | kLast | kImmediate | kInvalidate;

struct Format {
  Operation operation = Operation::kNone;
  std::uint8_t flags = 0;
  std::uint8_t extensions = 0;
  std::uint8_t payload_size = kAnySize;
  Service service = Service::kRc;
  std::uint8_t position = 0;
};

// IBA table 38, by the low five bits of the opcode.
constexpr auto kOperationFormats = [] {
  using enum Operation;
  constexpr std::uint8_t kOnly = kFirst | kLast;
  constexpr std::uint8_t kRange = kTarget | kLength;
  std::array<Format, 32> table{};
  table[0x00] = {kSend, kFirst};
  table[0x01] = {kSend, 0};
  table[0x02] = {kSend, kLast};
  table[0x03] = {kSend, kLast | kImmediate, kImmediateData};
  table[0x04] = {kSend, kOnly};
  table[0x05] = {kSend, kOnly | kImmediate, kImmediateData};
  table[0x06] = {kWrite, kFirst, kRange};
  table[0x07] = {kWrite, 0};
  table[0x08] = {kWrite, kLast};
  table[0x09] = {kWrite, kLast | kImmediate, kImmediateData};
  table[0x0a] = {kWrite, kOnly, kRange};
  table[0x0b] = {kWrite, kOnly | kImmediate, kRange | kImmediateData};
  table[0x0c] = {kRead, kOnly, kRange, 0};
  table[0x0d] = {kReadResponse, kFirst, kSyndrome};
  table[0x0e] = {kReadResponse, 0};
  table[0x0f] = {kReadResponse, kLast, kSyndrome};
  table[0x10] = {kReadResponse, kOnly, kSyndrome};
  table[0x11] = {kAcknowledge, 0, kSyndrome, 0};
  table[0x12] = {kAtomicResponse, kOnly, kSyndrome, 8};
  table[0x13] = {kCompareSwap, kOnly, kTarget, 16};
  table[0x14] = {kFetchAdd, kOnly, kTarget, 16};
  table[0x16] = {kSend, kLast | kInvalidate, kKeyToInvalidate};
  table[0x17] = {kSend, kOnly | kInvalidate, kKeyToInvalidate};
  table[0x1c] = {kFlush, kOnly, kFlushKind | kRange, 0};
  table[0x1d] = {kAtomicWrite, kOnly, kRange, 8};
  return table;
}();

// By Service: the top three bits of its opcodes, and the operations that it has.
struct ServiceFormat {
  std::uint8_t prefix;
  std::uint32_t operations;
  std::uint8_t request_extension;
};
constexpr auto kServiceFormats = std::to_array<ServiceFormat>({
    {0x00, ~0U, 0},
    {0x20, 0xfff | (3U << 0x16), 0},
    {0x60, 3U << 0x04, kDatagram},
    {0xa0, ~0U, kSrq},
});

constexpr auto kFormats = [] {
  std::array<Format, 256> table{};
  for (std::size_t service = 0; service < kServiceFormats.size(); ++service) {
    const ServiceFormat& common = kServiceFormats[service];
    for (unsigned low = 0; low < kOperationFormats.size(); ++low) {
      Format format = kOperationFormats[low];
      if (format.operation == Operation::kNone || (common.operations >> low & 1) == 0) continue;
      format.service = static_cast<Service>(service);
      if (is_request(format.operation)) format.extensions |= common.request_extension;
      format.position = sizeof(BaseHeader);
      for (unsigned bit = 0; bit < kExtensionSizes.size(); ++bit) {
        if ((format.extensions >> bit & 1) != 0) format.position += kExtensionSizes[bit];
      }
      table[common.prefix | low] = format;
    }
  }
  return table;
}();

constexpr std::uint8_t kReservedOpcode = 0x1f;

// The inverse of kOperationFormats, by operation and shape.
constexpr auto kLowOpcodes = [] {
  std::array<std::array<std::uint8_t, kShapeFlags + 1>, 16> table{};
  for (auto& shapes : table) shapes.fill(kReservedOpcode);
  for (std::size_t low = 0; low < kOperationFormats.size(); ++low) {
    const Format& format = kOperationFormats[low];
    table[static_cast<std::size_t>(format.operation)][format.flags] =
        static_cast<std::uint8_t>(low);
  }
  return table;
}();

std::uint8_t opcode_of(const Packet& packet) {
  return kServiceFormats[static_cast<std::size_t>(packet.service) % kServiceFormats.size()].prefix |
         kLowOpcodes[static_cast<std::size_t>(packet.operation) % kLowOpcodes.size()]
                    [packet.flags & kShapeFlags];
}

bool carries_words(Operation operation) {
  return is_atomic(operation) || operation == Operation::kAtomicResponse;
}

void encode_extensions(const Headers& headers, std::uint8_t extensions, std::byte* at) {
  using Word = BigEndian<4>;
  const Packet& packet = headers.packet;
  if ((extensions & kDatagram) != 0) {
    put_field<Word>(at, packet.key);
    put_field<Word>(at, headers.source_qp);
  }
  if ((extensions & kSrq) != 0) put_field<Word>(at, headers.srq_number);
  if ((extensions & kFlushKind) != 0) {
    put_field<Word>(at, (packet.immediate & 0xf) | (packet.immediate >> 8 & 3) << 4);
  }
  if ((extensions & kTarget) != 0) {
    put_field<BigEndian<8>>(at, packet.address);
    put_field<Word>(at, packet.key);
  }
  if ((extensions & kLength) != 0) put_field<Word>(at, packet.length);
  if ((extensions & kSyndrome) != 0) {
    const std::uint32_t syndrome =
        packet.operation == Operation::kAcknowledge ? packet.immediate : kAck;
    put_field<Word>(at, syndrome << 24 | (packet.key & kPsnMask));
  }
  // The program gave immediate data in the network's order.
  if ((extensions & kImmediateData) != 0) put_field(at, packet.immediate);
  if ((extensions & kKeyToInvalidate) != 0) put_field<Word>(at, packet.immediate);
}

void decode_extensions(const std::byte* at, std::uint8_t extensions, Headers& headers) {
  const auto word = [&] { return take_field<BigEndian<4>>(at).get(); };
  Packet& packet = headers.packet;
  if ((extensions & kDatagram) != 0) {
    packet.key = word();
    headers.source_qp = word() & kQpNumberMask;
  }
  if ((extensions & kSrq) != 0) headers.srq_number = word() & kQpNumberMask;
  if ((extensions & kFlushKind) != 0) {
    const std::uint32_t kind = word();
    packet.immediate = (kind & 0xf) | (kind >> 4 & 3) << 8;
  }
  if ((extensions & kTarget) != 0) {
    packet.address = take_field<BigEndian<8>>(at).get();
    packet.key = word();
  }
  if ((extensions & kLength) != 0) packet.length = word();
  if ((extensions & kSyndrome) != 0) {
    const std::uint32_t both = word();
    packet.immediate = both >> 24;
    packet.key = both & kPsnMask;
  }
  if ((extensions & kImmediateData) != 0) packet.immediate = take_field<std::uint32_t>(at);
  if ((extensions & kKeyToInvalidate) != 0) packet.immediate = word();
}

}  // namespace

std::size_t payload_position(const Packet& packet) { return kFormats[opcode_of(packet)].position; }

std::span<std::byte> encode(const Headers& headers, std::size_t payload_size, std::byte* out) {
  const Packet& packet = headers.packet;
  const std::uint8_t opcode = opcode_of(packet);
  const Format& format = kFormats[opcode];
  const std::size_t pad = -payload_size % 4;
  std::byte* at = out;
  put_field(at, BaseHeader{
                    .opcode = opcode,
                    .flags = static_cast<std::uint8_t>(
                        (packet.has(kSolicited) ? kSolicitedBit : 0) |
                        (headers.migrated ? kMigratedBit : 0) | pad << kPadShift),
                    .pkey = kFullMember | kDefaultPartition,
                    .congestion = 0,
                    .dest_qp = packet.dest_qp,
                    .ack_request = packet.has(kAckRequest) ? kAckRequestBit : std::uint8_t{0},
                    .psn = packet.psn,
                });
  encode_extensions(headers, format.extensions, at);
  std::byte* payload = out + format.position;
  if (carries_words(packet.operation)) {
    for (at = payload; at + sizeof(std::uint64_t) <= payload + payload_size;) {
      std::uint64_t word = 0;
      std::memcpy(&word, at, sizeof word);
      put_field<BigEndian<8>>(at, word);
    }
  }
  std::memset(payload + payload_size, 0, 4);  // The padding, and what the ICRC will replace.
  return {out, encoded_size(format.position, payload_size)};
}

Defect decode(std::span<const std::byte> bytes, Decoded& decoded) {
  if (bytes.size() < sizeof(BaseHeader) + kIcrcSize || bytes.size() % 4 != 0)
    return Defect::kLength;
  const std::byte* at = bytes.data();
  const auto base = take_field<BaseHeader>(at);
  const Format& format = kFormats[base.opcode];
  if ((base.flags & kVersionMask) != 0) return Defect::kVersion;
  if (format.operation == Operation::kNone) return Defect::kOpcode;
  if ((base.pkey.get() & ~kFullMember) != kDefaultPartition) return Defect::kPartition;
  const std::size_t overhead = format.position + (base.flags >> kPadShift & 3) + kIcrcSize;
  const std::size_t size = bytes.size() - overhead;
  if (bytes.size() < overhead ||
      (format.payload_size == kAnySize ? size > kMaxMtu : size != format.payload_size)) {
    return Defect::kLength;
  }

  decoded.headers = {
      .packet = {.operation = format.operation,
                 .service = format.service,
                 .flags = static_cast<std::uint8_t>(
                     format.flags | ((base.flags & kSolicitedBit) != 0 ? kSolicited : 0) |
                     ((base.ack_request & kAckRequestBit) != 0 ? kAckRequest : 0)),
                 .dest_qp = base.dest_qp.get(),
                 .psn = base.psn.get()},
      .migrated = (base.flags & kMigratedBit) != 0};
  decode_extensions(at, format.extensions, decoded.headers);
  decoded.payload = bytes.subspan(format.position, size);
  if (carries_words(format.operation)) {
    at = decoded.payload.data();
    decoded.words.swap_or_add = take_field<BigEndian<8>>(at).get();
    if (size == sizeof decoded.words) decoded.words.compare = take_field<BigEndian<8>>(at).get();
    decoded.payload = std::as_bytes(std::span(&decoded.words, 1)).first(size);
  }
  return Defect::kNone;
}

}  // namespace verbena::wire
