// Which addresses reach the device.
#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>

#include <cstring>
#include <vector>

#include "support/assertions.h"

namespace verbena::test {
namespace {

ibv_gid gid_of(const sockaddr& address) {
  ibv_gid gid{};
  if (address.sa_family == AF_INET6) {
    std::memcpy(&gid, &reinterpret_cast<const sockaddr_in6&>(address).sin6_addr, sizeof(gid));
  } else {
    gid.raw[10] = gid.raw[11] = 0xff;
    std::memcpy(&gid.raw[12], &reinterpret_cast<const sockaddr_in&>(address).sin_addr, 4);
  }
  return gid;
}

std::vector<ibv_gid> local_addresses(int family) {
  ifaddrs* list = nullptr;
  require_system(getifaddrs(&list), "getifaddrs");
  std::vector<ibv_gid> gids;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const bool is_up = (entry->ifa_flags & IFF_UP) != 0;
    if (is_up && entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == family) {
      gids.push_back(gid_of(*entry->ifa_addr));
    }
  }
  freeifaddrs(list);
  return gids;
}

// Address handles and connected QPs must agree.
int refusal_of_path(ibv_ah_attr path) {
  const Endpoint endpoint;
  bring_up(endpoint.qp(), {}, {}, IBV_QPS_INIT);
  const Address peer{.path = path, .qp_num = endpoint.qp()->qp_num};
  const int code = try_modify(endpoint.qp(), transition_to(IBV_QPS_RTR, IBV_QPT_RC, peer));
  EXPECT_EQ(refusal(ibv_create_ah(endpoint.pd(), &path)), code);
  return code;
}

TEST(Path, NeedsAPortAndASourceGidThatExist) {
  ibv_ah_attr path = Device().path();
  EXPECT_EQ(refusal_of_path(path), 0);
  path.port_num = 200;
  EXPECT_EQ(refusal_of_path(path), EINVAL);
  path.port_num = kPort;
  path.is_global = 1;
  path.grh.sgid_index = 200;
  EXPECT_NE(refusal_of_path(path), 0);
}

class RocePath : public testing::Test {
 protected:
  void SetUp() override {
    if (!device.is_ethernet()) GTEST_SKIP() << "the link layer is InfiniBand";
  }

  void expect_reachable() const {
    Endpoint first;
    Endpoint second;
    first.connect({.path = path, .qp_num = second.qp()->qp_num});
    second.connect({.path = path, .qp_num = first.qp()->qp_num});
    EXPECT_TRUE(delivers(first, second));
  }

  Device device;
  ibv_ah_attr path = device.path();
};

TEST_F(RocePath, NeedsAGlobalRoute) {
  EXPECT_EQ(refusal_of_path({.dlid = 1, .port_num = kPort}), EINVAL);
}

TEST_F(RocePath, IgnoresTheLid) {
  path.dlid = 49152;
  expect_reachable();
}

TEST_F(RocePath, MayUseTheLinkLocalGid) {
  path.grh = {.dgid = device.gid(0), .sgid_index = 0, .hop_limit = 1};
  expect_reachable();
}

using SoftRocePath = RocePath;

TEST_F(SoftRocePath, HasTheMachinesFirstIpv4AddressAsGid1) {
  ibv_gid expected{.raw = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 0, 1}};
  for (const ibv_gid& address : local_addresses(AF_INET)) {
    if (address.raw[12] == 127) continue;
    expected = address;
    break;
  }
  const ibv_gid gid = device.gid(1);
  EXPECT_EQ(Bytes(&gid, sizeof(gid)), Bytes(&expected, sizeof(expected)));
}

TEST_F(SoftRocePath, ReachesTheDeviceAtEveryLocalAddress) {
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ibv_gid& address : local_addresses(family)) {
      path.grh.dgid = address;
      path.grh.sgid_index = family == AF_INET ? 1 : 0;
      expect_reachable();
    }
  }
}

TEST_F(SoftRocePath, ToAnotherMachineIsUnreachable) {
  // A documentation address, which is only looked at: nothing is posted.
  ASSERT_EQ(inet_pton(AF_INET6, "::ffff:203.0.113.77", &path.grh.dgid), 1);
  EXPECT_EQ(refusal_of_path(path), ENETUNREACH);
  EXPECT_TRUE(reason_mentions({"203.0.113.77"}));
}

TEST(SoftLid, ThatNobodyHasIsNeverAnswered) {
  Endpoint sender({.connection = kImpatient});
  if (sender.device().is_ethernet()) GTEST_SKIP() << "the link layer is Ethernet";
  Endpoint receiver;
  Address mistaken = receiver.address();
  mistaken.path.dlid = 77;
  sender.connect(mistaken);
  receiver.connect(sender.address());
  EXPECT_EQ(sender.execute({.opcode = IBV_WR_RDMA_WRITE}), IBV_WC_RETRY_EXC_ERR);
}

}  // namespace
}  // namespace verbena::test
