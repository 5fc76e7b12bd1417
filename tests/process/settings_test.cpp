// The VERBENA_* variables, each read by a fresh process.
#include <unistd.h>

#include "support/assertions.h"
#include "support/process.h"

namespace verbena::test {
namespace {

TEST(Fabric, KeepsItsProcessesFromMeetingThoseOfAnother) {
  const std::string other = "VERBENA_FABRIC=other-" + std::to_string(getpid());
  Process peer(
      [](const Channel& test) {
        const Endpoint target = connect_over(test);
        test.await();
        EXPECT_EQ(target.read(8), zeros(8));
      },
      {other});
  const Endpoint writer = connect_over(peer, {.connection = kImpatient});
  // By chance the peer's QP number may be the writer's own, which refuses the key instead.
  EXPECT_NE(writer.execute({IBV_WR_RDMA_WRITE, {writer.stage(pattern(8))}, writer.peer_memory()}),
            IBV_WC_SUCCESS);
  peer.notify();
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(DeviceCount, GivesDistinctDevicesThatReachEachOther) {
  Process peer(
      [](const Channel& /*test*/) {
        EXPECT_EQ(device_names(), (std::vector<std::string>{"verbena0", "verbena1", "verbena2"}));
        const auto first = std::make_shared<Device>("verbena0");
        const auto last = std::make_shared<Device>("verbena2");
        EXPECT_NE(first->limits().node_guid, last->limits().node_guid);
        for (const ibv_qp_type type : {IBV_QPT_RC, IBV_QPT_UD}) {
          const auto [here, there] =
              connected_pair({.type = type, .device = first}, {.type = type, .device = last});
          EXPECT_TRUE(delivers(here, there));
          EXPECT_TRUE(delivers(there, here));
        }
      },
      {"VERBENA_COUNT=3"});
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(LinkLayer, IsEthernetWithNoLidByDefault) {
  Process peer([](const Channel& /*test*/) {
    unsetenv("VERBENA_LINK_LAYER");  // NOLINT(concurrency-mt-unsafe): there is one thread.
    EXPECT_EQ(Device().port().link_layer, IBV_LINK_LAYER_ETHERNET);
    EXPECT_EQ(Device().port().lid, 0);
  });
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(LinkLayer, OfInfinibandNumbersTheLidsFromOne) {
  Process peer(
      [](const Channel& /*test*/) {
        EXPECT_EQ(Device("verbena0").port().link_layer, IBV_LINK_LAYER_INFINIBAND);
        EXPECT_EQ(Device("verbena0").port().lid, 1);
        EXPECT_EQ(Device("verbena1").port().lid, 2);
      },
      {"VERBENA_COUNT=2", "VERBENA_LINK_LAYER=infiniband"});
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(LinkLayer, OfInfinibandReachesAQpOnlyAtItsOwnDevicesLid) {
  Process peer(
      [](const Channel& /*test*/) {
        const Endpoint writer({.device = std::make_shared<Device>("verbena0")});
        const Endpoint target({.device = std::make_shared<Device>("verbena1")});
        Address wrong = target.address();
        wrong.path.dlid = 1;
        wrong.path.is_global = 0;
        bring_up(writer.qp(), wrong, kImpatient);
        bring_up(target.qp(), writer.address());
        EXPECT_EQ(writer.execute({IBV_WR_RDMA_WRITE, {writer.stage(pattern(8))}, wrong.memory}),
                  IBV_WC_RETRY_EXC_ERR);
        EXPECT_EQ(target.read(8), zeros(8));
      },
      {"VERBENA_COUNT=2", "VERBENA_LINK_LAYER=infiniband"});
  EXPECT_TRUE(peer.exits_cleanly());
  EXPECT_TRUE(mentions(peer.errors(), {"is on verbena1", "dlid"}));
}

TEST(BadSetting, IsRefusedWithTheNearestValidOne) {
  Process peer(
      [](const Channel& /*test*/) {
        EXPECT_EQ(ibv_get_device_list(nullptr), nullptr);
        EXPECT_EQ(errno, EINVAL);
      },
      {"VERBENA_LINK_LAYER=infinibnad"});
  EXPECT_TRUE(peer.exits_cleanly());
  EXPECT_TRUE(mentions(peer.errors(), {"VERBENA_LINK_LAYER", "infinibnad", "infiniband"}));
}

}  // namespace
}  // namespace verbena::test
