// The values of enum ibv_rate, and a port's width and speed, as figures.
#pragma once

#include <infiniband/verbs.h>

namespace verbena {

// Each gives -1 for a rate that has no such figure.
int rate_to_multiple(unsigned rate);  // Of 2.5 Gb/s.
int rate_to_mbps(unsigned rate);

// Each gives IBV_RATE_MAX for a figure that is no rate's.
unsigned rate_from_multiple(int multiple);
unsigned rate_from_mbps(int mbps);

struct PortRate {
  unsigned lanes = 0;
  unsigned tenths = 0;  // Of a Gb/s, for all the lanes.
  const char* speed_name = "";
};
// All zeros if the port has no width or speed.
PortRate rate_of(const ibv_port_attr& port);

}  // namespace verbena
