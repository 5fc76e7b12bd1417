#include "settings/toml_document.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/parsing.h"
#include "settings/text_file.h"

// Some of its assertions are about the input, which it goes on to refuse properly.
#define TOML_ASSERT(condition) static_assert(true)
#define TOML_ENABLE_FORMATTERS 0
#define TOML_MAX_NESTED_VALUES 8
#include <toml++/toml.h>

namespace verbena {
namespace {

// toml++ recurses once for each part of a dotted key, on the stack of whichever thread calls us.
constexpr std::size_t kMaxDotsInLine = 200;
constexpr int kDeepestUsed = 3;  // The file, [profile], its gids, and one of them.

Result<void> check_dots(std::string_view document, const std::string& path) {
  std::size_t line = 1;
  std::size_t dots = 0;
  for (const char c : document) {
    if (c == '\n') {
      ++line;
      dots = 0;
    } else if (c == '.' && ++dots > kMaxDotsInLine) {
      return fail(EINVAL, "{}: it has more than {} dots; break it up", place_in_file(path, line),
                  kMaxDotsInLine);
    }
  }
  return {};
}

// NOLINTNEXTLINE(misc-no-recursion): no deeper than kDeepestUsed.
TomlValue plain_value(const toml::node& node, int depth) {
  TomlValue value{.line = node.source().begin.line, .type = TomlValue::Type::kText};
  if (const auto* string = node.as_string()) {
    value.text = string->get();
  } else if (const auto* integer = node.as_integer()) {
    value.text = text("{}", integer->get());
  } else if (const auto* boolean = node.as_boolean()) {
    value.text = boolean->get() ? "true" : "false";
  } else if (node.is_array() && depth < kDeepestUsed) {
    value.type = TomlValue::Type::kArray;
    for (const toml::node& item : *node.as_array()) {
      value.items.push_back(plain_value(item, depth + 1));
    }
  } else if (node.is_table() && depth < kDeepestUsed) {
    value.type = TomlValue::Type::kTable;
    for (const auto& [key, item] : *node.as_table()) {
      value.items.push_back(plain_value(item, depth + 1));
      value.items.back().key = key.str();
    }
    std::ranges::stable_sort(value.items, {}, &TomlValue::line);
  } else {
    value.type = TomlValue::Type::kOther;
  }
  return value;
}

std::string_view line_of(std::string_view document, std::size_t line) {
  for (; line > 1 && document.find('\n') != std::string_view::npos; --line) {
    document.remove_prefix(document.find('\n') + 1);
  }
  constexpr std::size_t kLongestShown = 80;
  return document.substr(0, std::min(document.find('\n'), kLongestShown));
}

// Undoes what copying from a web page or a chat does. Every line keeps its number.
std::string without_page_marks(std::string_view document) {
  constexpr auto kMarks = std::to_array<std::pair<std::string_view, char>>(
      {{"\u00a0", ' '}, {"\u201c", '"'}, {"\u201d", '"'}, {"```", '#'}});
  std::string plain;
  while (!document.empty()) {
    const auto* mark = std::ranges::find_if(
        kMarks, [&](const auto& each) { return document.starts_with(each.first); });
    plain += mark != kMarks.end() ? mark->second : document.front();
    document.remove_prefix(mark != kMarks.end() ? mark->first.size() : 1);
  }
  return plain;
}

Result<TomlValue> parse_document(std::string_view document, const std::string& path) try {
  // toml++ 3.3 has undefined behaviour on some letters beyond ASCII where it looks for a space.
  // They belong only in strings and comments, as does '?', so a copy finds a stray one first.
  std::string ascii(document);
  std::ranges::replace_if(
      ascii, [](unsigned char c) { return c >= 0x80; }, '?');
  static_cast<void>(toml::parse(ascii));
  return plain_value(toml::parse(document), 0);
} catch (const toml::parse_error& error) {
  const std::size_t line = error.source().begin.line;
  std::string why(error.description());
  std::ranges::replace_if(
      why, [](unsigned char c) { return c < ' '; }, ' ');
  return fail(EINVAL, "{}: {} is not TOML. {}", place_in_file(path, line),
              quote(line_of(document, line)), why);
}

}  // namespace

Result<TomlValue> read_toml_file(const std::string& path) {
  Result<std::string> document = read_text_file(path);
  if (!document) return pass_on(document);
  // A step that failed to write it must not let a run pass without its checks and faults.
  if (trim(*document).empty()) {
    return fail(EINVAL, "{} is empty; if that is meant, put a # in it", quote(path));
  }
  VERBENA_TRY(check_dots(*document, path));
  // Valid TOML is taken as it is, whatever its strings hold.
  Result<TomlValue> top = parse_document(*document, path);
  if (top) return top;
  return parse_document(without_page_marks(*document), path);
}

}  // namespace verbena
