#include "core/text.h"

#include <fmt/format.h>

#include <system_error>

namespace verbena {

std::string format_text(fmt::string_view format, fmt::format_args arguments) {
  return fmt::vformat(format, arguments);
}

std::string quote(std::string_view foreign) {
  std::string quoted = "\"";
  for (const char character : foreign) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte < 0x20 || byte == 0x7f) {
      quoted += text("\\x{:02x}", byte);
      continue;
    }
    if (character == '"' || character == '\\') quoted += '\\';
    quoted += character;
  }
  return quoted + '"';
}

std::string errno_text(int code) { return std::generic_category().message(code); }

}  // namespace verbena
