// Finding `key: value` in a line of ibv_devinfo's, whatever a terminal, a mail or a log has added.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/result.h"

namespace verbena {

// Without colours, Markdown's marks and the blanks around it, and with only ordinary spaces.
std::string without_decoration(std::string_view line);

struct DevinfoField {
  std::string_view key;  // "GID[  3]" for a GID.
  std::string_view value;
};

// One for each word before a colon, since a log may put its own first. A word in a sentence is
// none.
std::vector<DevinfoField> fields_in(std::string_view line);

// The decimal or hexadecimal number that a value starts with, as in "1024 (3)" or "131072Bytes".
Result<std::uint64_t> leading_number(std::string_view value);

}  // namespace verbena
