// `verbena ps`.
#include <chrono>
#include <thread>

#include "cli/listing.h"

namespace verbena::cli {
namespace {

// What stays the same for this long counts as stuck.
constexpr std::chrono::milliseconds kObservation{200};

Result<int> list_processes(const Invocation& invocation) {
  Result<Selection> selection = Selection::from(invocation);
  if (!selection) return pass_on(selection);
  Result<Survey> before = Survey::take();
  if (!before) return pass_on(before);
  if (!before->processes().empty()) std::this_thread::sleep_for(kObservation);
  Result<Survey> now = Survey::take();
  if (!now) return pass_on(now);
  for (const std::string& trouble : now->troubles()) complain(trouble);
  VERBENA_TRY(selection->check(*now));
  const Listing listing{*before, *now, *selection};
  VERBENA_TRY(print(invocation.has("--json") ? as_json(listing) : as_text(listing)));
  return 0;
}

}  // namespace

Subcommand ps_subcommand() {
  return {.name = "ps",
          .summary = "List your processes' QPs, and say why any is stuck",
          .operands = "[PID...]",
          .flags = {{"--json", "", "Print one JSON object"}, Selection::fabric_flag()},
          .run = list_processes};
}

}  // namespace verbena::cli
