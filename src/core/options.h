// Every option, defined once: the command and the library both read this table.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "core/config.h"
#include "core/result.h"

namespace verbena {

inline constexpr std::string_view kVariablePrefix = "VERBENA_";

struct Option {
  std::string_view name;         // "link-layer" gives --link-layer and VERBENA_LINK_LAYER.
  std::string_view placeholder;  // Stands for the value in help text. Empty for a switch.
  std::string_view help;
  Result<void> (*parse)(std::string_view value, Config& config);

  [[nodiscard]] bool is_switch() const { return placeholder.empty(); }
  [[nodiscard]] std::string flag() const;
  [[nodiscard]] std::string variable() const;

  // Parses `value` into `config`. A refusal starts with `source`, the name as the user spelt it.
  Result<void> set(std::string_view source, std::string_view value, Config& config) const;
};

std::span<const Option> options();

}  // namespace verbena
