#include "core/rates.h"

#include <algorithm>
#include <array>
#include <bit>

namespace verbena {
namespace {

struct Rate {
  unsigned code;
  int mbps;  // Signalling rate, with the encoding's overhead.
  int multiple = -1;
};

constexpr unsigned kRate800 = 23;  // Older headers lack these two.
constexpr unsigned kRate1200 = 24;

constexpr auto kRates = std::to_array<Rate>({
    {IBV_RATE_2_5_GBPS, 2'500, 1},     {IBV_RATE_5_GBPS, 5'000, 2},
    {IBV_RATE_10_GBPS, 10'000, 4},     {IBV_RATE_14_GBPS, 14'062},
    {IBV_RATE_20_GBPS, 20'000, 8},     {IBV_RATE_25_GBPS, 25'781},
    {IBV_RATE_28_GBPS, 28'125, 11},    {IBV_RATE_30_GBPS, 30'000, 12},
    {IBV_RATE_40_GBPS, 40'000, 16},    {IBV_RATE_50_GBPS, 53'125, 20},
    {IBV_RATE_56_GBPS, 56'250},        {IBV_RATE_60_GBPS, 60'000, 24},
    {IBV_RATE_80_GBPS, 80'000, 32},    {IBV_RATE_100_GBPS, 103'125},
    {IBV_RATE_112_GBPS, 112'500},      {IBV_RATE_120_GBPS, 120'000, 48},
    {IBV_RATE_168_GBPS, 168'750},      {IBV_RATE_200_GBPS, 206'250},
    {IBV_RATE_300_GBPS, 309'375},      {IBV_RATE_400_GBPS, 425'000, 160},
    {IBV_RATE_600_GBPS, 637'500, 240}, {kRate800, 850'000, 320},
    {kRate1200, 1'275'000, 480},
});

template <class Value>
Rate find_rate(Value Rate::*field, Value value) {
  const auto* found = std::ranges::find(kRates, value, field);
  return value > 0 && found != kRates.end() ? *found : Rate{IBV_RATE_MAX, -1};
}

}  // namespace

int rate_to_multiple(unsigned rate) { return find_rate(&Rate::code, rate).multiple; }
int rate_to_mbps(unsigned rate) { return find_rate(&Rate::code, rate).mbps; }
unsigned rate_from_multiple(int multiple) { return find_rate(&Rate::multiple, multiple).code; }
unsigned rate_from_mbps(int mbps) { return find_rate(&Rate::mbps, mbps).code; }

PortRate rate_of(const ibv_port_attr& port) {
  struct Speed {
    const char* name;
    unsigned tenths;  // Of a Gb/s, for each lane.
  };
  // Both fields have one bit set, in the order in which InfiniBand gained each value.
  constexpr std::array<unsigned, 8> kLanes = {1, 4, 8, 12, 2};
  constexpr std::array<Speed, 8> kSpeeds = {{{"SDR", 25},
                                             {"DDR", 50},
                                             {"QDR", 100},
                                             {"FDR10", 100},
                                             {"FDR", 140},
                                             {"EDR", 250},
                                             {"HDR", 500},
                                             {"NDR", 1000}}};
  if (port.active_width == 0 || port.active_speed == 0) return {};
  const unsigned lanes = kLanes[std::countr_zero(port.active_width)];
  const Speed& speed = kSpeeds[std::countr_zero(port.active_speed)];
  return {lanes, lanes * speed.tenths, speed.name};
}

}  // namespace verbena
