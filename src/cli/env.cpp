// `verbena env`: what `verbena run` would set, for whatever starts programs by other means.
#include "cli/launch.h"
#include "cli/option_flags.h"
#include "cli/subcommand.h"
#include "cli/supervise.h"
#include "core/parsing.h"
#include "settings/options.h"

namespace verbena::cli {
namespace {

using Assignment = Result<std::string> (*)(const std::string& name, std::string_view value);

Result<std::string> shell_assignment(const std::string& name, std::string_view value) {
  std::string quoted;
  for (const char c : value) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return text("export {}='{}'\n", name, quoted);
}

Result<std::string> plain_assignment(const std::string& name, std::string_view value) {
  if (value.find_first_of("\r\n") != std::string_view::npos) {
    return fail(EINVAL, "{} holds a line break, which --format plain cannot carry", name);
  }
  return text("{}={}\n", name, value);
}

Result<int> print_environment(const Invocation& invocation) {
  Assignment assignment = nullptr;
  const Result<void> chosen = parse_word<Assignment>(
      invocation.last("--format").value_or("shell"),
      {{"shell", shell_assignment}, {"plain", plain_assignment}}, assignment);
  if (!chosen) return fail(EINVAL, "--format: {}", chosen.error().reason);

  Result<std::string> directory = library_directory();
  if (!directory) return pass_on(directory);
  Result<Config> config = export_options(invocation);
  if (!config) return pass_on(config);
  if (needs_supervisor(*config)) {
    return fail(EINVAL,
                "an option such as --summary needs the whole run's result; use verbena run");
  }
  VERBENA_TRY(select_libraries(*directory));

  // The search path goes first: a shell that exports line by line must be able to find the
  // preloads.
  Words names = {"LD_LIBRARY_PATH", "LD_PRELOAD", "ASAN_OPTIONS"};
  for (const Option& option : options()) names.push_back(option.variable());
  std::string lines;
  for (const std::string& name : names) {
    const std::string value = read_variable(name.c_str());
    if (value.empty()) continue;
    Result<std::string> line = assignment(name, value);
    if (!line) return pass_on(line);
    lines += *line;
  }
  VERBENA_TRY(print(lines));
  return 0;
}

}  // namespace

Subcommand env_subcommand() {
  return {
      .name = "env",
      .summary = "Print the variables that run sets, for a shell, container or CI job",
      .takes_options = true,
      .flags = {{"--format", "FORMAT", "shell for eval (default), or plain for NAME=VALUE lines"}},
      .run = print_environment};
}

}  // namespace verbena::cli
