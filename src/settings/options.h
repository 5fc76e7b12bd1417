// Every option, defined once: the command and the library both read this table.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/config.h"
#include "core/result.h"

namespace verbena {

inline constexpr std::string_view kVariablePrefix = "VERBENA_";
// Between the values of a repeatable option in its variable. No single value can hold one.
inline constexpr std::string_view kListSeparators = ";\n";

// For Option::names_file.
bool any_value(std::string_view value);

struct Option {
  std::string_view name;         // "link-layer" gives --link-layer and VERBENA_LINK_LAYER.
  std::string_view placeholder;  // Stands for the value in help text. Empty for a switch.
  std::string_view help;
  Result<void> (*parse)(std::string_view value, Config& config);
  // `parse` is called for each value, and appends. Flags replace the variable's whole list, and
  // the variable replaces the file's.
  bool repeatable = false;
  // Whether a value is a path, which is made absolute because programs change directory. Not for
  // repeatable options.
  bool (*names_file)(std::string_view value) = nullptr;

  [[nodiscard]] std::string flag() const;
  [[nodiscard]] std::string variable() const;
  [[nodiscard]] bool is_relative_path(std::string_view value) const;

  // Parses `value`, or each part of a list, into `config`.
  Result<void> parse_all(std::string_view value, Config& config) const;
  // The same, but a refusal starts with `source`, the name as the user spelt it.
  Result<void> set(std::string_view source, std::string_view value, Config& config) const;

  // What the command puts in the variable, given the values of this option's flags, which it
  // checks. With no flags that is the variable's own value. Empty if there is nothing to set.
  [[nodiscard]] Result<std::string> value_to_export(std::span<const std::string> flags) const;
};

std::span<const Option> options();

}  // namespace verbena
