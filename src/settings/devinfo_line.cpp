#include "settings/devinfo_line.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "core/parsing.h"

namespace verbena {
namespace {

bool is_plain_ascii(char c) { return c != '\0' && static_cast<unsigned char>(c) < 0x80; }
bool is_small_letter(char c) { return c >= 'a' && c <= 'z'; }
bool is_any_letter(char c) { return is_small_letter(c) || (c >= 'A' && c <= 'Z'); }
bool is_key_character(char c) { return is_any_letter(c) || (c >= '0' && c <= '9') || c == '_'; }

// The key that `before`, a line up to a colon, ends with.
std::string_view key_at_end(std::string_view before) {
  for (const std::string_view phrase : {"completion timestamp_mask", "available device memory"}) {
    if (before.ends_with(phrase)) return phrase;
  }
  constexpr std::size_t kLongestKey = 40;
  before.remove_prefix(before.size() - std::min(before.size(), kLongestKey));
  const std::size_t gid = before.rfind("GID[");
  if (gid != std::string_view::npos && before.ends_with(']')) return before.substr(gid);
  std::size_t start = before.size();
  while (start > 0 && is_key_character(before[start - 1])) --start;
  const bool in_sentence =
      start >= 2 && before[start - 1] == ' ' && is_small_letter(before[start - 2]);
  return in_sentence ? "" : before.substr(start);
}

}  // namespace

std::string without_decoration(std::string_view line) {
  std::string plain;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (line.substr(i).starts_with("\x1b[")) {
      while (i < line.size() && !is_any_letter(line[i])) ++i;
    } else if (!is_plain_ascii(line[i])) {
      // ibv_devinfo prints none: it is a web page's no-break space or the like, in several bytes.
      if (i == 0 || is_plain_ascii(line[i - 1])) plain += ' ';
    } else if (line[i] != '\\' && line[i] != '*' && line[i] != '`') {
      plain += line[i];
    }
  }
  return std::string(trim(plain));
}

std::vector<DevinfoField> fields_in(std::string_view line) {
  std::vector<DevinfoField> fields;
  for (std::size_t colon = line.find(':'); colon != std::string_view::npos;
       colon = line.find(':', colon + 1)) {
    const std::string_view key = key_at_end(line.substr(0, colon));
    if (!key.empty()) fields.push_back({key, trim(line.substr(colon + 1))});
  }
  return fields;
}

Result<std::uint64_t> leading_number(std::string_view value) {
  std::string_view word = value.substr(0, value.find_first_of(" \t"));
  if (word.ends_with("Bytes")) word.remove_suffix(5);
  const bool hexadecimal = word.starts_with("0x");
  if (hexadecimal) word.remove_prefix(2);
  const char* end = word.data() + word.size();
  std::uint64_t number = 0;
  const auto [stop, error] = std::from_chars(word.data(), end, number, hexadecimal ? 16 : 10);
  if (error != std::errc{} || stop != end) {
    return fail(EINVAL, "{} is not a number as ibv_devinfo prints them", quote(value));
  }
  return number;
}

}  // namespace verbena
