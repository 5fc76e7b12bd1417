#include "wire/cm.h"

#include <algorithm>

#include "wire/grh.h"

namespace verbena::wire {
namespace {

// The base version, the class, its version, and the method Send.
constexpr std::array<std::uint8_t, 4> kCmPreamble = {1, 7, 2, 3};
constexpr std::size_t kMadHeaderSize = 24;

// Where a field lies: its first byte, the bits before it in that byte, and its width. It holds the
// value's bits from `shift` up.
struct Bits {
  std::size_t byte;
  unsigned skip;
  unsigned width;
  unsigned shift = 0;

  [[nodiscard]] std::size_t size() const { return (skip + width + 7) / 8; }
  [[nodiscard]] std::size_t spare() const { return 8 * size() - skip - width; }
  [[nodiscard]] std::uint64_t mask() const { return ~std::uint64_t{0} >> (64 - width); }
};

struct FieldWriter {
  std::uint8_t* bytes;

  void operator()(std::uint64_t value, Bits at) const {
    std::uint64_t bits = ((value >> at.shift) & at.mask()) << at.spare();
    for (std::size_t i = at.size(); i-- > 0; bits >>= 8) {
      bytes[at.byte + i] |= static_cast<std::uint8_t>(bits);
    }
  }
  void operator()(const Gid& gid, std::size_t byte) const { std::ranges::copy(gid, bytes + byte); }
};

struct FieldReader {
  const std::uint8_t* bytes;

  template <class Value>
  void operator()(Value& value, Bits at) const {
    std::uint64_t bits = 0;
    for (std::size_t i = 0; i < at.size(); ++i) bits = (bits << 8) | bytes[at.byte + i];
    value |= static_cast<Value>(((bits >> at.spare()) & at.mask()) << at.shift);
  }
  void operator()(Gid& gid, std::size_t byte) const {
    std::copy_n(bytes + byte, gid.size(), gid.begin());
  }
};

constexpr Bits kTransactionBits{8, 0, 64};
constexpr Bits kKindBits{16, 0, 16};
constexpr Bits kModifierBits{20, 0, 32};

void visit_request(auto& message, auto field) {
  field(message.vendor_id, {5, 0, 24});
  field(message.service_id, {8, 0, 64});
  field(message.ca_guid, {16, 0, 64});
  field(message.qkey, {28, 0, 32});
  field(message.qp_number, {32, 0, 24});
  field(message.responder_resources, {35, 0, 8});
  field(message.initiator_depth, {39, 0, 8});
  field(message.remote_response_time, {43, 0, 5});
  field(message.transport, {43, 5, 2});
  field(message.flow_control, {43, 7, 1});
  field(message.psn, {44, 0, 24});
  field(message.local_response_time, {47, 0, 5});
  field(message.retry_count, {47, 5, 3});
  field(message.pkey, {48, 0, 16});
  field(message.mtu, {50, 0, 4});
  field(message.rnr_retry_count, {50, 5, 3});
  field(message.max_resends, {51, 0, 4});
  field(message.srq, {51, 4, 1});
  field(message.extended_transport, {51, 5, 3});
  field(message.local_lid, {52, 0, 16});
  field(message.remote_lid, {54, 0, 16});
  field(message.local_gid, 56);
  field(message.remote_gid, 72);
  field(message.flow_label, {88, 0, 20});
  field(message.rate, {91, 2, 6});
  field(message.traffic_class, {92, 0, 8});
  field(message.hop_limit, {93, 0, 8});
  field(message.service_level, {94, 0, 4});
  field(message.subnet_local, {94, 4, 1});
  field(message.ack_timeout, {95, 0, 5});
}

void visit_reply(auto& message, auto field) {
  field(message.qkey, {8, 0, 32});
  field(message.qp_number, {12, 0, 24});
  field(message.vendor_id, {15, 0, 8, 16});
  field(message.xrc_target, {16, 0, 24});
  field(message.vendor_id, {19, 0, 8, 8});
  field(message.psn, {20, 0, 24});
  field(message.vendor_id, {23, 0, 8});
  field(message.responder_resources, {24, 0, 8});
  field(message.initiator_depth, {25, 0, 8});
  field(message.ack_timeout, {26, 0, 5});
  field(message.flow_control, {26, 7, 1});
  field(message.rnr_retry_count, {27, 0, 3});
  field(message.srq, {27, 3, 1});
  field(message.ca_guid, {28, 0, 64});
}

// Each layout is written once, for both directions. Offsets start after the common header.
void visit_fields(auto& message, auto field) {
  const CmKind kind = message.kind;
  field(kind == CmKind::kLookupReply ? message.remote_id : message.local_id, {0, 0, 32});
  if (!opens_exchange(kind) && kind != CmKind::kLookupReply) field(message.remote_id, {4, 0, 32});
  switch (kind) {
    case CmKind::kRequest:
      return visit_request(message, field);
    case CmKind::kReply:
      return visit_reply(message, field);
    case CmKind::kReceipt:
      field(message.about, {8, 0, 2});
      return field(message.local_response_time, {9, 0, 5});
    case CmKind::kReject:
      field(message.about, {8, 0, 2});
      field(message.information_size, {9, 0, 7});
      field(message.status, {10, 0, 16});
      return field(message.ca_guid, {12, 0, 64});
    case CmKind::kDisconnectRequest:
      return field(message.qp_number, {8, 0, 24});
    case CmKind::kLookup:
      field(message.pkey, {4, 0, 16});
      return field(message.service_id, {8, 0, 64});
    case CmKind::kLookupReply:
      field(message.status, {4, 0, 8});
      field(message.vendor_id, {6, 0, 16, 8});
      field(message.qp_number, {8, 0, 24});
      field(message.vendor_id, {11, 0, 8});
      field(message.service_id, {12, 0, 64});
      return field(message.qkey, {20, 0, 32});
    case CmKind::kReadyToUse:
    case CmKind::kDisconnectReply:
      return;
  }
}

// The IP header. There an IPv4 address lacks the two 0xff bytes that precede it in a GID.
constexpr Bits kHeaderVersionBits{0, 0, 4};
constexpr Bits kIpVersionBits{1, 0, 4};
constexpr Bits kSourcePortBits{2, 0, 16};
constexpr std::size_t kSourceOffset = 4;
constexpr std::size_t kDestinationOffset = 20;

}  // namespace

std::size_t private_data_size(CmKind kind) {
  constexpr std::array<std::size_t, 9> kSizes = {92, 222, 148, 196, 224, 220, 224, 216, 136};
  return kSizes[static_cast<std::size_t>(kind) - static_cast<std::size_t>(CmKind::kRequest)];
}

CmBytes encode_cm(const CmMessage& message) {
  CmBytes bytes{};
  std::ranges::copy(kCmPreamble, bytes.begin());
  const FieldWriter header{bytes.data()};
  header(message.transaction, kTransactionBits);
  header(static_cast<std::uint16_t>(message.kind), kKindBits);
  header(message.vendor_options, kModifierBits);
  visit_fields(message, FieldWriter{&bytes[kMadHeaderSize]});
  const std::size_t size = private_data_size(message.kind);
  std::copy_n(message.private_data.begin(), size, bytes.end() - size);
  return bytes;
}

std::optional<CmMessage> decode_cm(const CmBytes& bytes) {
  const FieldReader header{bytes.data()};
  std::uint16_t kind = 0;
  header(kind, kKindBits);
  CmMessage message{.kind = static_cast<CmKind>(kind)};
  if (!std::equal(kCmPreamble.begin(), kCmPreamble.end(), bytes.begin()) ||
      message.kind < CmKind::kRequest || message.kind > CmKind::kLookupReply) {
    return std::nullopt;
  }
  header(message.transaction, kTransactionBits);
  header(message.vendor_options, kModifierBits);
  visit_fields(message, FieldReader{&bytes[kMadHeaderSize]});
  const std::size_t size = private_data_size(message.kind);
  std::copy_n(bytes.end() - size, size, message.private_data.begin());
  return message;
}

bool says_no_listener(const CmMessage& message) {
  return (message.kind == CmKind::kReject && message.status == kRejectNoListener) ||
         (message.kind == CmKind::kLookupReply && message.status == kLookupNoListener);
}

std::optional<CmMessage> answer_from_nobody(const CmMessage& message) {
  CmMessage answer{.kind = CmKind::kReject,
                   .transaction = message.transaction,
                   .local_id = message.remote_id,
                   .remote_id = message.local_id};
  if (message.kind == CmKind::kRequest) {
    answer.status = kRejectNoListener;
  } else if (message.kind == CmKind::kLookup) {
    answer.kind = CmKind::kLookupReply;
    answer.status = kLookupNoListener;
    answer.service_id = message.service_id;
  } else if (message.kind == CmKind::kDisconnectRequest) {
    answer.kind = CmKind::kDisconnectReply;
  } else if (message.kind == CmKind::kReply || is_probe(message)) {
    answer.status = kRejectStale;
    answer.about = is_probe(message) ? kAboutOther : kAboutReply;
  } else {
    return std::nullopt;
  }
  return answer;
}

void put_addresses(CmMessage& request, const CmAddresses& addresses) {
  std::fill_n(request.private_data.begin(), kCmAddressesSize, 0);
  const FieldWriter field{request.private_data.data()};
  const bool ipv4 = is_ipv4(addresses.destination);
  field(ipv4 ? 4 : 6, kIpVersionBits);
  field(addresses.source_port, kSourcePortBits);
  const auto put = [&](Gid gid, std::size_t offset) {
    if (ipv4) std::fill_n(gid.begin(), kIpv4InGid, 0);
    field(gid, offset);
  };
  put(addresses.source, kSourceOffset);
  put(addresses.destination, kDestinationOffset);
}

std::optional<CmAddresses> get_addresses(const CmMessage& request) {
  const FieldReader field{request.private_data.data()};
  std::uint8_t header_version = 0;
  std::uint8_t ip_version = 0;
  field(header_version, kHeaderVersionBits);
  field(ip_version, kIpVersionBits);
  if (header_version != 0 || (ip_version != 4 && ip_version != 6)) return std::nullopt;
  const auto get = [&](std::size_t offset) {
    Gid gid{};
    field(gid, offset);
    return ip_version == 4 ? ipv4_gid(&gid[kIpv4InGid]) : gid;
  };
  CmAddresses addresses{get(kSourceOffset), get(kDestinationOffset)};
  field(addresses.source_port, kSourcePortBits);
  return addresses;
}

}  // namespace verbena::wire
