// The values of enum ibv_rate, as speeds.
#pragma once

namespace verbena {

// Each gives -1 for a rate that has no such figure.
int rate_to_multiple(unsigned rate);  // Of 2.5 Gb/s.
int rate_to_mbps(unsigned rate);

// Each gives IBV_RATE_MAX for a figure that is no rate's.
unsigned rate_from_multiple(int multiple);
unsigned rate_from_mbps(int mbps);

}  // namespace verbena
