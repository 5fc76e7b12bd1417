// Reading a small file that a user wrote or saved.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "core/result.h"

namespace verbena {

inline constexpr std::size_t kMaxTextFileSize = 1 << 20;

// The file's text in UTF-8, with no byte order mark and with every line ending in '\n' alone.
// Each process of a run reads it anew, so a pipe is refused.
Result<std::string> read_text_file(const std::string& path);

// Where a mistake is, as the start of its reason.
std::string place_in_file(std::string_view path, std::size_t line);

}  // namespace verbena
