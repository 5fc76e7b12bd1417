// The two ways in which the benchmark programs time something.
#pragma once

#include <algorithm>
#include <chrono>
#include <concepts>
#include <vector>

namespace verbena::bench {

double seconds_for(std::invocable auto work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// Half of the median round trip. A sample is the mean of `batch` of them, so that reading the
// clock adds little to one that takes nanoseconds.
double one_way_microseconds(int samples, int batch, std::invocable auto round_trip) {
  std::vector<double> times(samples);
  for (double& time : times) {
    time = seconds_for([&] {
      for (int i = 0; i < batch; ++i) round_trip();
    });
  }
  const auto median = times.begin() + samples / 2;
  std::ranges::nth_element(times, median);
  return *median / batch / 2 * 1e6;
}

}  // namespace verbena::bench
