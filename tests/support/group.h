// Multicast groups.
#pragma once

#include <cstdint>

#include "support/endpoint.h"

namespace verbena::test {

struct Group {
  ibv_gid gid;
  std::uint16_t lid;
};

// One of 256 distinct groups, in the form that the device's link layer uses.
Group multicast_group(const Device& device, std::uint8_t number = 1);

// A UD endpoint in RTS whose sends go to the group. It has not joined.
Endpoint group_sender(std::uint8_t number = 1);

// Keeps a QP attached to a group.
class Membership {
 public:
  explicit Membership(const Endpoint& member, std::uint8_t number = 1);
  Membership(const Membership&) = delete;
  Membership& operator=(const Membership&) = delete;
  ~Membership();

 private:
  ibv_qp* qp_;
  Group group_;
};

}  // namespace verbena::test
