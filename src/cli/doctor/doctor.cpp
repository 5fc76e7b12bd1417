#include <algorithm>
#include <array>

#include "cli/doctor/checkup.h"
#include "cli/launch.h"
#include "cli/option_flags.h"

namespace verbena::cli {
namespace {

using doctor::Finding;

Result<void> print_findings(const std::string& heading, const doctor::Findings& findings) {
  constexpr std::array kLabels = {"ok", "warning", "problem"};
  std::string lines = heading + '\n';
  for (const Finding& finding : findings) {
    lines += text("  {:9}{}\n", kLabels[static_cast<std::size_t>(finding.verdict)], finding.fact);
    if (!finding.fix.empty()) lines += text("  {:9}fix: {}\n", "", finding.fix);
  }
  return print(lines);
}

bool has_problem(const doctor::Findings& findings) {
  return std::ranges::count(findings, doctor::Verdict::kProblem, &Finding::verdict) != 0;
}

Result<int> run_doctor(const Invocation& invocation) {
  Result<std::string> libraries = library_directory();
  if (!libraries) return pass_on(libraries);
  VERBENA_TRY(export_options(invocation));
  VERBENA_TRY(select_libraries(*libraries));
  const doctor::Findings of_machine = doctor::check_machine(*libraries);
  VERBENA_TRY(print_findings("This machine", of_machine));
  doctor::Findings of_command;
  if (!invocation.operands.empty()) {
    const std::string& command = invocation.operands.front();
    of_command = doctor::check_command(*libraries, command);
    VERBENA_TRY(print_findings(quote(command), of_command));
  }
  return has_problem(of_machine) || has_problem(of_command) ? 1 : 0;
}

}  // namespace

Subcommand doctor_subcommand() {
  return {.name = "doctor",
          .summary = "Check this machine, and what would keep a program off the device",
          .operands = "[--] [COMMAND [ARGUMENT...]]",
          .takes_command = true,
          .takes_options = true,
          .run = run_doctor};
}

}  // namespace verbena::cli
