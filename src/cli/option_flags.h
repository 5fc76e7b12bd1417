// The options of settings/options.h, as flags of the subcommands that start a program.
#pragma once

#include "cli/subcommand.h"
#include "core/config.h"

namespace verbena::cli {

std::vector<Flag> option_flags();
// What follows those flags in the help text.
std::string options_footer();

// Options reach the library as variables, and so reach every process that the program starts. This
// sets them, and returns the settings that the library will find.
Result<Config> export_options(const Invocation& invocation);

}  // namespace verbena::cli
