#include "support/group.h"

#include <gtest/gtest.h>

namespace verbena::test {

Group multicast_group(const Device& device, std::uint8_t number) {
  constexpr std::uint16_t kFirstMulticastLid = 0xc000;
  const auto lid = static_cast<std::uint16_t>(kFirstMulticastLid + number);
  if (device.is_ethernet()) {
    return {{.raw = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 239, 255, 0, number}}, lid};
  }
  return {{.raw = {0xff, 0x12, 0x40, 0x1b, 0xff, 0xff, 0, 0, 0, 0, 0, 0, 0, 0, 0, number}}, lid};
}

Endpoint group_sender(std::uint8_t number) {
  constexpr std::uint32_t kMulticastQp = 0xffffff;
  Endpoint endpoint({.type = IBV_QPT_UD});
  const Group group = multicast_group(endpoint.device(), number);
  ibv_ah_attr path = endpoint.device().path();
  path.is_global = 1;
  path.grh.dgid = group.gid;
  path.grh.hop_limit = 0;  // On a real device, the group's traffic stays on this machine.
  path.dlid = group.lid;
  endpoint.connect({.path = path, .qp_num = kMulticastQp});
  return endpoint;
}

Membership::Membership(const Endpoint& member, std::uint8_t number)
    : qp_(member.qp()), group_(multicast_group(member.device(), number)) {
  require_success(ibv_attach_mcast(qp_, &group_.gid, group_.lid), "ibv_attach_mcast");
}

Membership::~Membership() { EXPECT_EQ(ibv_detach_mcast(qp_, &group_.gid, group_.lid), 0); }

}  // namespace verbena::test
