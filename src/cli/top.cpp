// `verbena top`.
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <limits>
#include <thread>

#include "cli/diagnosis.h"
#include "cli/listing.h"
#include "cli/table.h"
#include "core/names.h"
#include "core/parsing.h"

namespace verbena::cli {
namespace {

struct Rates {
  Rates(const stats::Traffic& before, const stats::Traffic& now, Nanoseconds elapsed) {
    const auto rate = [&](std::uint64_t from, std::uint64_t to) {
      return to > from ? static_cast<double>(to - from) * kSecond / static_cast<double>(elapsed)
                       : 0;
    };
    const stats::Totals from{.traffic = before};
    const stats::Totals to{.traffic = now};
    each = {rate(from.issued().operations, to.issued().operations),
            rate(from.issued().bytes, to.issued().bytes),
            rate(from.served().operations, to.served().operations),
            rate(from.served().bytes, to.served().bytes),
            rate(before.retries + before.rnr_naks, now.retries + now.rnr_naks),
            rate(from.errors(), to.errors())};
  }
  [[nodiscard]] double activity() const { return each[0] + each[2] + each[4] + each[5]; }

  std::array<double, 6> each{};  // In the order of the columns.
};

struct RateRow {
  Words labels;
  Rates rates;
  std::string remark;

  [[nodiscard]] Words cells() const {
    Words all = labels;
    for (const double rate : rates.each) all.push_back(abbreviate(rate));
    all.push_back(remark);
    return all;
  }
};

// Ties keep one order, so that rows do not jump between frames.
bool is_busier(const RateRow& one, const RateRow& other) {
  if (one.rates.activity() != other.rates.activity())
    return one.rates.activity() > other.rates.activity();
  return one.labels < other.labels;
}

// The process's row, and then those of its QPs that are busy or stuck, the busiest first.
std::vector<RateRow> rows_of(const Listing& listing, const SurveyedProcess& process) {
  const Nanoseconds elapsed = listing.now.time() - listing.before.time();
  const SurveyedProcess* earlier = listing.before.find(process);
  std::vector<RateRow> rows{
      {{std::to_string(process.pid), process.command,
        text("{} in all", process.snapshot.queue_pairs.size())},
       {earlier != nullptr ? earlier->snapshot.totals.traffic : stats::Traffic{},
        process.snapshot.totals.traffic, elapsed},
       process.is_stopped ? "stopped" : ""}};
  for (const auto& [slot, qp] : process.snapshot.queue_pairs) {
    const stats::QpRecord* before = listing.before.find(process, slot);
    RateRow row{{"", "", text("{:#x} {} {}", qp.number, type_name(qp.type), state_name(qp.state))},
                {before != nullptr ? before->traffic : stats::Traffic{}, qp.traffic, elapsed},
                ""};
    for (const Diagnosis& diagnosis : diagnose(listing.before, listing.now, process, slot)) {
      row.remark += (row.remark.empty() ? "" : ",") + diagnosis.cause;
    }
    if (row.rates.activity() > 0 || !row.remark.empty()) rows.push_back(std::move(row));
  }
  std::ranges::sort(rows.begin() + 1, rows.end(), is_busier);
  return rows;
}

// Every process gets its row before any QP does.
std::string frame(const Listing& listing, std::size_t most_rows) {
  std::vector<std::vector<RateRow>> groups;
  for (const SurveyedProcess& process : listing.now.processes()) {
    if (listing.selection.includes(process)) groups.push_back(rows_of(listing, process));
  }
  std::ranges::sort(groups, [](const auto& one, const auto& other) {
    return is_busier(one.front(), other.front());
  });
  groups.resize(std::min(groups.size(), most_rows));
  Table table("rllrrrrrrl", {"PID", "COMMAND", "QP", "ISSUED/s", "BYTES/s", "SERVED/s", "BYTES/s",
                             "RETRIES/s", "ERRORS/s", "STUCK"});
  for (const std::vector<RateRow>& rows : groups) {
    const std::size_t shown = std::min(rows.size(), most_rows / groups.size());
    for (std::size_t row = 0; row < shown; ++row) table.add_row(rows[row].cells());
  }
  return table.render("");
}

// A terminal is drawn over, with long lines cut. Anything else gets one frame after another.
std::string screen(const Listing& listing) {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row < 3) {
    return frame(listing, std::numeric_limits<std::size_t>::max()) + '\n';
  }
  return text("\x1b[H\x1b[J\x1b[?7l{}\x1b[?7h", frame(listing, size.ws_row - 2));
}

Result<std::uint64_t> number_after(const Invocation& invocation, const char* flag,
                                   std::uint64_t otherwise) {
  const std::optional<std::string> value = invocation.last(flag);
  if (!value) return otherwise;
  Result<std::uint64_t> number = read_number(*value, 1, std::numeric_limits<std::int32_t>::max());
  if (!number) return fail(EINVAL, "{}: {}", flag, number.error().reason);
  return number;
}

Result<int> show_rates(const Invocation& invocation) {
  Result<Selection> selection = Selection::from(invocation);
  if (!selection) return pass_on(selection);
  Result<std::uint64_t> interval = number_after(invocation, "--interval-ms", 1000);
  if (!interval) return pass_on(interval);
  Result<std::uint64_t> frames =
      number_after(invocation, "--frames", std::numeric_limits<std::uint64_t>::max());
  if (!frames) return pass_on(frames);

  Result<Survey> before = Survey::take();
  if (!before) return pass_on(before);
  for (const std::string& trouble : before->troubles()) complain(trouble);
  VERBENA_TRY(selection->check(*before));
  for (std::uint64_t shown = 0; shown < *frames; ++shown) {
    std::this_thread::sleep_for(std::chrono::milliseconds(*interval));
    Result<Survey> now = Survey::take();
    if (!now) return pass_on(now);
    VERBENA_TRY(print(screen({*before, *now, *selection})));
    before = std::move(now);
  }
  return 0;
}

}  // namespace

Subcommand top_subcommand() {
  return {.name = "top",
          .summary = "Show the live rates of your processes and QPs",
          .operands = "[PID...]",
          .flags = {{"--interval-ms", "N", "Milliseconds between frames (default: 1000)"},
                    {"--frames", "N", "Stop after N frames (default: at Ctrl-C)"},
                    Selection::fabric_flag()},
          .run = show_rates};
}

}  // namespace verbena::cli
