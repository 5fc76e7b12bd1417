// The table of subcommands.
#include <cstdio>

#include "cli/option_flags.h"
#include "cli/subcommand.h"

namespace verbena::cli {

// NOLINTBEGIN(readability-redundant-declaration): they are so only in a unity batch.
Subcommand run_subcommand();
Subcommand demo_subcommand();
Subcommand doctor_subcommand();
Subcommand env_subcommand();
Subcommand fault_subcommand();
Subcommand ps_subcommand();
Subcommand top_subcommand();
// NOLINTEND(readability-redundant-declaration)

std::vector<Subcommand> subcommands() {
  return {
      run_subcommand(),   demo_subcommand(), doctor_subcommand(), env_subcommand(),
      fault_subcommand(), ps_subcommand(),   top_subcommand(),
  };
}

std::vector<Flag> Subcommand::all_flags() const {
  std::vector<Flag> all = flags;
  if (takes_options) {
    for (Flag& flag : option_flags()) all.push_back(std::move(flag));
  }
  return all;
}

Words Invocation::values(std::string_view flag) const {
  Words found;
  for (const Given& given : flags) {
    if (given.flag == flag) found.push_back(given.value);
  }
  return found;
}

std::optional<std::string> Invocation::last(std::string_view flag) const {
  const Words found = values(flag);
  return found.empty() ? std::nullopt : std::optional(found.back());
}

Result<void> print(const std::string& output) {
  if (std::fputs(output.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    return fail_errno("write the output");
  }
  return {};
}

int complain(std::string_view reason, int status) {
  (void)std::fputs(text("verbena: {}\n", reason).c_str(), stderr);
  return status;
}

}  // namespace verbena::cli
