#include "cli/summary.h"

#include <cstdio>

#include "cli/subcommand.h"
#include "stats/net_counters.h"

namespace verbena::cli {
namespace {

CounterRow tally_row(const char* name, const stats::Tally& issued, const stats::Tally& served) {
  return {name,
          {{"issued", issued.operations},
           {"issued_bytes", issued.bytes},
           {"served", served.operations},
           {"served_bytes", served.bytes}}};
}

// One write, so that the lines stay together.
void print_summary(const stats::Totals& totals) {
  std::vector<CounterRow> rows = process_rows(totals);
  rows.insert(rows.begin(), {"run",
                             {{"processes", totals.processes},
                              {"qps", totals.queue_pairs},
                              {"complete", totals.is_exact() ? 1 : 0}}});
  std::string lines;
  for (const CounterRow& row : rows) {
    lines += text("verbena: summary: {:<6}", row.name);
    for (const auto& [name, value] : row.counters) lines += text(" {}={}", name, value);
    lines += '\n';
  }
  (void)std::fputs(lines.c_str(), stderr);
}

}  // namespace

std::vector<CounterRow> traffic_rows(const stats::Traffic& traffic) {
  constexpr std::array kNames{"send", "write", "read", "atomic"};
  const stats::Totals totals{.traffic = traffic};
  std::vector<CounterRow> rows{tally_row("total", totals.issued(), totals.served())};
  for (std::size_t verb = 0; verb < kNames.size(); ++verb) {
    rows.push_back(tally_row(kNames[verb], traffic.verbs[verb].issued, traffic.verbs[verb].served));
  }
  rows.push_back({"errors",
                  {{"failed", traffic.failed},
                   {"refused", traffic.refused},
                   {"retries", traffic.retries},
                   {"rnr_naks", traffic.rnr_naks}}});
  return rows;
}

std::vector<CounterRow> process_rows(const stats::Totals& totals) {
  using enum stats::Event;
  std::vector<CounterRow> rows = traffic_rows(totals.traffic);
  rows.push_back(
      {"strict", {{"errors", totals.of(kStrictError)}, {"warnings", totals.of(kStrictWarning)}}});
  rows.push_back({"faults", {{"injected", totals.of(kFault)}}});
  CounterRow& network = rows.emplace_back(CounterRow{.name = "net"});
  for (std::size_t counter = 0; counter < stats::kNetCounterNames.size(); ++counter) {
    network.counters.emplace_back(stats::kNetCounterNames[counter], totals.net.at(counter));
  }
  return rows;
}

Verdict conclude(const Config& config, const stats::Totals& totals) {
  if (config.summary) print_summary(totals);
  Verdict verdict = kPassed;
  if (config.require_traffic && totals.issued().operations == 0 &&
      totals.served().operations == 0) {
    complain(text("--require-traffic: nothing went through the software device: {}",
                  totals.processes == 0     ? "no process opened it"
                  : totals.queue_pairs == 0 ? "it was opened, but no QP was created"
                                            : "QPs were created, but no request succeeded"));
    verdict = kNoTraffic;
  }
  if (const std::uint64_t errors = totals.of(stats::Event::kStrictError);
      config.strict && errors != 0) {
    complain(text("--strict found {} error{}", errors, errors == 1 ? "" : "s"));
    verdict = kStrictErrors;
  } else if (config.strict && totals.is_partial) {
    complain("--strict cannot pass a run of which it has not heard every process");
    verdict = kStrictErrors;
  }
  return verdict;
}

}  // namespace verbena::cli
