#include "settings/environment.h"

#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "core/profile.h"
#include "core/spelling.h"
#include "settings/config_file.h"
#include "settings/options.h"

namespace verbena {
namespace {

Failure unknown_variable(std::string_view name) {
  std::vector<std::string> known;
  for (const Option& option : options()) known.push_back(option.variable());
  return fail(EINVAL, "unknown variable {}; the nearest is {}", quote(name), nearest(name, known));
}

Result<void> read_variable(std::string_view assignment, std::vector<const Option*>& given,
                           Config& config) {
  const std::string_view name = assignment.substr(0, assignment.find('='));
  const std::string_view value = assignment.substr(std::min(name.size() + 1, assignment.size()));
  if (value.empty()) return {};  // As in a shell, NAME= is a way to unset.
  // Options name files to write, which its caller may have no right to.
  if (getauxval(AT_SECURE) != 0) {
    return fail(
        EPERM,
        "a program that is setuid, setgid or has file capabilities takes no options; unset {}",
        quote(name));
  }
  const auto option = std::ranges::find(options(), name, &Option::variable);
  if (option == options().end()) return unknown_variable(name);
  given.push_back(&*option);
  return option->set(name, value, config);
}

}  // namespace

Result<Config> config_from_environment() {
  Config config;
  std::vector<const Option*> given;
  // clearenv leaves environ null.
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    if (assignment.starts_with(kVariablePrefix)) {
      VERBENA_TRY(read_variable(assignment, given, config));
    }
  }
  const char* file = std::getenv("VERBENA_CONFIG");  // NOLINT(concurrency-mt-unsafe)
  if (file != nullptr && *file != '\0') VERBENA_TRY(apply_config_file(file, given, config));
  if (config.profile != nullptr && std::ranges::count(given, "link-layer", &Option::name) == 0) {
    config.link_layer = config.profile->link_layer.value_or(config.link_layer);
  }
  config.strict = config.strict || !config.report.empty();
  return config;
}

Result<void> load_process_config() {
  if (has_process_config()) return {};
  return config_from_environment().map(set_process_config);
}

}  // namespace verbena
