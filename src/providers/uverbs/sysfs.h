// Reading the one-line files in which the kernel describes its devices.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/result.h"

namespace verbena::uverbs {

// Without its newline.
Result<std::string> read_line(const std::string& path);
// The number that the file starts with, in decimal or after "0x".
Result<std::uint32_t> read_number(const std::string& path);
// A GUID or a GID, written as groups of four hexadecimal digits with colons between them.
Result<void> read_groups(const std::string& path, std::span<std::uint8_t> bytes);

// The number that `digits` starts with.
std::optional<std::uint32_t> leading_number(std::string_view digits, int base = 10);

}  // namespace verbena::uverbs
