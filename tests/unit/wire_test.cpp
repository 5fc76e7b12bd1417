#include <arpa/inet.h>
#include <gmock/gmock.h>

#include "wire/grh.h"
#include "wire/packet.h"

namespace verbena::wire {
namespace {

using testing::Each;
using testing::ElementsAreArray;

Gid parse_gid(const char* text) {
  Gid gid{};
  EXPECT_EQ(inet_pton(AF_INET6, text, gid.data()), 1) << text;
  return gid;
}

Routing route(const char* source, const char* destination, bool roce) {
  return {.source = parse_gid(source),
          .destination = parse_gid(destination),
          .flow_label = 0xabcde,
          .hop_limit = 64,
          .traffic_class = 0x12,
          .global = 1,
          .roce = static_cast<std::uint8_t>(roce)};
}

std::vector<int> bytes_of(const Grh& grh, std::size_t from, std::size_t to) {
  return {grh.begin() + from, grh.begin() + to};
}

TEST(Psn, DistanceOrdersAcrossTheWrap) {
  EXPECT_EQ(psn_distance(0xfffffe, 1), 3);
  EXPECT_EQ(psn_distance(1, 0xfffffe), -3);
  EXPECT_EQ(psn_distance(7, 0x1000007), 0);
}

TEST(Psn, HalfTheSpaceIsAheadAndHalfBehind) {
  EXPECT_EQ(psn_distance(0, kPsnWindow - 1), 0x7fffff);
  EXPECT_EQ(psn_distance(0, kPsnWindow), -0x800000);
}

TEST(Psn, AMessageUsesOneForEachMtuAndAtLeastOne) {
  EXPECT_EQ(psn_count(0, 10), 1);
  EXPECT_EQ(psn_count(1024, 10), 1);
  EXPECT_EQ(psn_count(1025, 10), 2);
  EXPECT_EQ(psn_count(1U << 31, 8), kPsnWindow);
}

TEST(Gid, KnowsMappedIpv4AndMulticastOfBothFamilies) {
  EXPECT_TRUE(is_ipv4(parse_gid("::ffff:10.0.0.1")));
  EXPECT_FALSE(is_ipv4(parse_gid("fe80::ffff:10.0.0.1")));
  EXPECT_TRUE(is_multicast(parse_gid("ff0e::1")));
  EXPECT_TRUE(is_multicast(parse_gid("::ffff:239.1.2.3")));
  EXPECT_FALSE(is_multicast(parse_gid("::ffff:240.0.0.1")));
  EXPECT_FALSE(is_multicast(parse_gid("fe80::239.1.2.3")));
}

TEST(Grh, AnIpv4RouteIsTwentyZerosAndAnIpHeader) {
  const Grh grh = encode_grh(route("::ffff:10.0.0.1", "::ffff:10.0.0.2", true), 5, false);
  EXPECT_THAT(bytes_of(grh, 0, 20), Each(0));
  // 60 bytes: IP 20, UDP 8, BTH 12, DETH 8, the padded payload 8 and the ICRC 4.
  EXPECT_THAT(bytes_of(grh, 20, 40), ElementsAreArray({0x45, 0x12, 0,  60, 0, 0, 0x40, 0, 64, 17,
                                                       0x26, 0x9d, 10, 0,  0, 1, 10,   0, 0,  2}));
}

TEST(Grh, InfiniBandAndIpv6DifferInLengthAndNextHeader) {
  EXPECT_THAT(bytes_of(encode_grh(route("fe80::1", "fe80::2", false), 8, true), 0, 8),
              ElementsAreArray({0x61, 0x2a, 0xbc, 0xde, 0, 36, 0x1b, 64}));
  EXPECT_THAT(bytes_of(encode_grh(route("fe80::1", "fe80::2", true), 8, true), 0, 8),
              ElementsAreArray({0x61, 0x2a, 0xbc, 0xde, 0, 44, 17, 64}));
}

TEST(Grh, DecodesWhatItEncoded) {
  for (const Routing& sent : {route("fe80::1", "fe80::2", false), route("fd00::1", "ff0e::2", true),
                              route("::ffff:10.0.0.1", "::ffff:10.0.0.2", true)}) {
    const Routing got = decode_grh(encode_grh(sent, 100, false)).value();
    EXPECT_EQ(got.source, sent.source);
    EXPECT_EQ(got.destination, sent.destination);
    EXPECT_EQ(got.roce, sent.roce);
    EXPECT_EQ(got.hop_limit, sent.hop_limit);
    EXPECT_EQ(got.traffic_class, sent.traffic_class);
    EXPECT_EQ(got.flow_label, is_ipv4(sent.source) ? 0 : sent.flow_label);
  }
}

TEST(Grh, TheChecksumSettlesBytesThatLookLikeBothFamilies) {
  const Routing ipv4 = route("::ffff:10.0.0.1", "::ffff:10.0.0.2", true);
  Grh after_rubbish = encode_grh(ipv4, 0, false);
  after_rubbish[0] = 0x60;
  EXPECT_EQ(decode_grh(after_rubbish).value().source, ipv4.source);

  const Routing ipv6 = route("fe80::4500:1", "fe80::2", true);
  ASSERT_EQ(encode_grh(ipv6, 0, false)[20], 0x45);
  EXPECT_EQ(decode_grh(encode_grh(ipv6, 0, false)).value().source, ipv6.source);
}

TEST(Grh, RefusesBytesThatAreNoHeader) { EXPECT_FALSE(decode_grh(Grh{}).has_value()); }

}  // namespace
}  // namespace verbena::wire
