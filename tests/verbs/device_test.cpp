// What the device and its port say about themselves.
#include <arpa/inet.h>

#include <array>

#include "support/assertions.h"

namespace verbena::test {
namespace {

TEST(DeviceList, EndsWithNullAndNeedsNoCount) {
  ibv_device** const list = require_object(ibv_get_device_list(nullptr), "ibv_get_device_list");
  std::size_t count = 0;
  while (list[count] != nullptr) ++count;
  ibv_free_device_list(list);
  EXPECT_EQ(count, device_names().size());
  EXPECT_GE(count, 1U);
}

TEST(DeviceQuery, AgreesWithTheListAndWithTheExtendedQuery) {
  const Device device;
  const ibv_device_attr limits = device.limits();
  EXPECT_NE(limits.node_guid, 0U);
  EXPECT_EQ(limits.node_guid, ibv_get_device_guid(device.context()->device));
  EXPECT_EQ(device.context()->device->node_type, IBV_NODE_CA);
  const ibv_device_attr_ex extended = device.extended_limits();
  EXPECT_EQ(extended.orig_attr.node_guid, limits.node_guid);
  EXPECT_EQ(extended.orig_attr.max_qp, limits.max_qp);
  EXPECT_EQ(extended.phys_port_cnt_ex, limits.phys_port_cnt);
}

TEST(PortQuery, ShowsAnActivePort) {
  const ibv_port_attr port = Device().port();
  EXPECT_EQ(port.state, IBV_PORT_ACTIVE);
  EXPECT_GE(port.active_mtu, IBV_MTU_1024);
  EXPECT_LE(port.active_mtu, port.max_mtu);
  EXPECT_NE(port.active_width, 0);
  EXPECT_NE(port.active_speed, 0);
}

TEST(PortQuery, RefusesAPortThatTheDeviceLacks) {
  const Device device;
  ibv_port_attr port{};
  ibv_gid gid{};
  for (const std::uint8_t number : std::array<std::uint8_t, 2>{0, 200}) {
    EXPECT_EQ(ibv_query_port(device.context(), number, &port), EINVAL);
    EXPECT_NE(ibv_query_gid(device.context(), number, 0, &gid), 0);
  }
}

TEST(GidQuery, StartsWithALinkLocalGid) {
  const ibv_gid gid = Device().gid(0);
  EXPECT_EQ(be64toh(gid.global.subnet_prefix), 0xfe80000000000000U);
  EXPECT_NE(gid.global.interface_id, 0U);
}

TEST(GidQuery, GivesTheSameEntriesThroughAllThreeVerbs) {
  const Device device;
  std::array<ibv_gid_entry, 64> table{};
  const ssize_t count = ibv_query_gid_table(device.context(), table.data(), table.size(), 0);
  ASSERT_GE(count, 1);
  for (ssize_t i = 0; i < count; ++i) {
    const ibv_gid_entry& listed = table.at(i);
    ibv_gid_entry single{};
    ASSERT_EQ(ibv_query_gid_ex(device.context(), listed.port_num, listed.gid_index, &single, 0), 0);
    EXPECT_EQ(Bytes(&single, sizeof(single)), Bytes(&listed, sizeof(listed)));
    const ibv_gid gid = device.gid(static_cast<int>(listed.gid_index));
    EXPECT_EQ(Bytes(&gid, sizeof(gid)), Bytes(&listed.gid, sizeof(gid)));
    EXPECT_EQ(listed.gid_type, device.is_ethernet() ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_IB);
  }
  EXPECT_LT(ibv_query_gid_table(device.context(), table.data(), count - 1, 0), 0);
}

TEST(GidQuery, RefusesAnIndexBeyondTheTableAndUnknownFlags) {
  const Device device;
  const int length = device.port().gid_tbl_len;
  ibv_gid_entry entry{};
  EXPECT_NE(ibv_query_gid(device.context(), kPort, length, &entry.gid), 0);
  EXPECT_EQ(ibv_query_gid_ex(device.context(), kPort, length, &entry, 0), EINVAL);
  EXPECT_EQ(ibv_query_gid_ex(device.context(), kPort, 0, &entry, 1), EINVAL);
}

TEST(PkeyQuery, FindsTheDefaultPartitionAndNoOther) {
  const Device device;
  __be16 pkey = 0;
  EXPECT_EQ(ibv_query_pkey(device.context(), kPort, 0, &pkey), 0);
  EXPECT_EQ(pkey, 0xffff);
  EXPECT_EQ(ibv_get_pkey_index(device.context(), kPort, pkey), 0);
  EXPECT_EQ(ibv_get_pkey_index(device.context(), kPort, htons(0x8123)), -1);
  EXPECT_NE(ibv_query_pkey(device.context(), kPort, device.port().pkey_tbl_len, &pkey), 0);
}

TEST(SoftDevice, IsTheOnlyOneByDefaultAndPassesForNoRealAdapter) {
  EXPECT_EQ(device_names(), std::vector<std::string>{"verbena0"});
  EXPECT_EQ(Device().limits().vendor_id, 0xffffffU);
  EXPECT_EQ(Device().limits().vendor_part_id, 0U);
}

TEST(SoftDevice, AdvertisesWhatItOffers) {
  constexpr unsigned kOffered = IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_SRQ_RESIZE |
                                IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2B |
                                IBV_DEVICE_XRC;
  const ibv_device_attr limits = Device().limits();
  EXPECT_EQ(limits.device_cap_flags & kOffered, kOffered);
  EXPECT_NE(limits.atomic_cap, IBV_ATOMIC_NONE);
  EXPECT_GT(limits.max_mcast_grp, 0);
}

}  // namespace
}  // namespace verbena::test
