// Formatting, and making other people's text safe to print.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace verbena {

std::string format_text(fmt::string_view format, fmt::format_args arguments);

// fmt::format without fmt's implementation in every file.
template <class... Arguments>
std::string text(fmt::format_string<const Arguments&...> format, const Arguments&... arguments) {
  return format_text(format, fmt::make_format_args(arguments...));
}

// In double quotes, with control characters escaped, so that it cannot forge a line of ours.
std::string quote(std::string_view foreign);

// The description of an errno value.
std::string errno_text(int code);

}  // namespace verbena
