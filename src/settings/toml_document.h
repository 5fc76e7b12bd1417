// A TOML file as plain values, so that only one file compiles the parser.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/result.h"

namespace verbena {

struct TomlValue {
  enum class Type : std::uint8_t { kText, kArray, kTable, kOther };

  std::string key;  // Empty in an array.
  std::size_t line = 0;
  Type type = Type::kOther;
  std::string text;              // A string, or an integer or boolean as a flag would spell it.
  std::vector<TomlValue> items;  // In the order of the file.
};

// The file's top table.
Result<TomlValue> read_toml_file(const std::string& path);

}  // namespace verbena
