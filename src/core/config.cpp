#include "core/config.h"

#include <unistd.h>

#include <algorithm>
#include <string_view>
#include <vector>

#include "core/options.h"
#include "core/spelling.h"

namespace verbena {
namespace {

Failure unknown_variable(std::string_view name) {
  std::vector<std::string> known;
  for (const Option& option : options()) known.push_back(option.variable());
  return fail(EINVAL, "unknown variable {}; the nearest is {}", quote(name), nearest(name, known));
}

Result<void> read_variable(std::string_view assignment, Config& config) {
  const std::string_view name = assignment.substr(0, assignment.find('='));
  const std::string_view value = assignment.substr(std::min(name.size() + 1, assignment.size()));
  if (value.empty()) return {};  // As in a shell, NAME= is a way to unset.
  const auto option = std::ranges::find(options(), name, &Option::variable);
  if (option == options().end()) return unknown_variable(name);
  return option->set(name, value, config);
}

}  // namespace

Result<Config> config_from_environment() {
  Config config;
  // clearenv leaves environ null.
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    if (assignment.starts_with(kVariablePrefix)) VERBENA_TRY(read_variable(assignment, config));
  }
  return config;
}

}  // namespace verbena
