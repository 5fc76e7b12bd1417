// What a subcommand is. To add one, write a file that describes it and add a row to
// subcommands.cpp.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/result.h"

namespace verbena::cli {

using Words = std::vector<std::string>;

// As for env(1), so that a script can tell our failures from those of the program.
enum ExitStatus : int { kOurFailure = 125, kCannotExecute = 126, kNotFound = 127 };

struct Flag {
  std::string name;         // With its dashes.
  std::string placeholder;  // Stands for the value in help text. Empty for a switch.
  std::string help;
  bool may_have_value = false;  // For a switch: --quiet=false is accepted.
};

// A command line, once every flag in it is known to exist and to have its value.
struct Invocation {
  struct Given {
    std::string flag;
    std::string value;  // "true" for a switch that stands alone.
  };

  [[nodiscard]] Words values(std::string_view flag) const;
  [[nodiscard]] std::optional<std::string> last(std::string_view flag) const;
  [[nodiscard]] bool has(std::string_view flag) const { return last(flag).has_value(); }

  std::vector<Given> flags;  // In the user's order.
  Words operands;
};

struct Subcommand {
  std::string name;
  std::string summary;
  std::string operands;  // For the usage line. If it is empty, any operand is refused.
  // The operands are another program's command line, so flags end where they start.
  bool takes_command = false;
  // Besides its own flags, it has those of settings/options.h. See option_flags.h.
  bool takes_options = false;
  std::vector<Flag> flags;
  // Returns the exit status. A failure is printed, and gives kOurFailure.
  Result<int> (*run)(const Invocation& invocation) = nullptr;
  std::string footer;  // Ends its help text, unless it takes options.

  // Its own flags, then the options.
  [[nodiscard]] std::vector<Flag> all_flags() const;
};

// In the order of the help text.
std::vector<Subcommand> subcommands();

// On stdout, and at once.
Result<void> print(const std::string& output);
// Prints "verbena: <reason>" on stderr, and returns `status`.
int complain(std::string_view reason, int status = kOurFailure);

}  // namespace verbena::cli
