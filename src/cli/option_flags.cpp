#include "cli/option_flags.h"

#include "cli/launch.h"
#include "settings/environment.h"
#include "settings/options.h"

namespace verbena::cli {

std::vector<Flag> option_flags() {
  std::vector<Flag> flags;
  for (const Option& option : options()) {
    flags.push_back({.name = option.flag(),
                     .placeholder = std::string(option.placeholder),
                     .help = std::string(option.help),
                     .may_have_value = true});
  }
  return flags;
}

std::string options_footer() {
  std::string footer = "Each option is also a variable, which the option overrides:\n ";
  for (const Option& option : options()) footer += ' ' + option.variable();
  return footer + '\n';
}

Result<Config> export_options(const Invocation& invocation) {
  for (const Option& option : options()) {
    Result<std::string> value = option.value_to_export(invocation.values(option.flag()));
    if (!value) return pass_on(value);
    if (!value->empty()) VERBENA_TRY(set_variable(option.variable(), *value));
  }
  // A mistake in a variable is better told now than when the program first opens a device.
  return config_from_environment();
}

}  // namespace verbena::cli
