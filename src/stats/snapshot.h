// Reading another process's statistics. It may be running, stopped, dead or lying.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/result.h"
#include "stats/layout.h"

namespace verbena::stats {

struct Totals {
  Totals& operator+=(const Totals& other);
  [[nodiscard]] bool is_exact() const { return !is_partial && !is_blurred; }
  [[nodiscard]] Tally issued() const;
  [[nodiscard]] Tally served() const;
  [[nodiscard]] std::uint64_t errors() const { return traffic.failed + traffic.refused; }
  [[nodiscard]] std::uint64_t of(Event event) const {
    return events.at(static_cast<std::size_t>(event));
  }

  std::uint64_t processes = 0;
  std::uint64_t queue_pairs = 0;  // With those that are gone.
  Traffic traffic{};
  std::array<std::uint64_t, kEventCount> events{};
  NetCounts net{};
  bool is_partial = false;  // Something could not be read.
  bool is_blurred = false;  // QPs kept going meanwhile, so one may count twice or not at all.
};

// A private copy. Any field of a record may hold any value.
struct Snapshot {
  struct Line {
    std::uint32_t qp_number;
    std::string text;  // Printable ASCII.
  };

  std::int32_t pid = 0;  // In the process's own namespace.
  std::string fabric;    // Printable ASCII.
  Totals totals;
  // By slot.
  std::map<std::uint32_t, QpRecord> queue_pairs;
  std::map<std::uint32_t, CqRecord> completion_queues;
  std::map<std::uint32_t, SrqRecord> shared_queues;
  std::vector<Line> reasons;  // The oldest first.
};

// Fails with EPROTO for another version's layout, and with EINVAL for what is no such memory.
// The totals are partial if QPs were destroyed during each of several readings.
Result<Snapshot> read_snapshot(int descriptor);

// Up to the first NUL, with '?' for all that is not printable ASCII.
std::string printable(std::string_view foreign);

}  // namespace verbena::stats
