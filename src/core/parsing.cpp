#include "core/parsing.h"

#include <algorithm>
#include <charconv>

#include "core/spelling.h"

namespace verbena {

std::string_view trim(std::string_view value) {
  constexpr std::string_view kSpace = " \t\r\n";
  value.remove_prefix(std::min(value.find_first_not_of(kSpace), value.size()));
  return value.substr(0, value.find_last_not_of(kSpace) + 1);
}

std::vector<std::string_view> split_list(std::string_view list, std::string_view separators) {
  std::vector<std::string_view> pieces;
  for (std::size_t start = 0; start < list.size();) {
    const std::size_t end = std::min(list.find_first_of(separators, start), list.size());
    const std::string_view piece = trim(list.substr(start, end - start));
    if (!piece.empty()) pieces.push_back(piece);
    start = end + 1;
  }
  return pieces;
}

Result<std::size_t> find_word(std::string_view value, std::span<const std::string> words) {
  const auto found = std::ranges::find(words, value);
  if (found != words.end()) return static_cast<std::size_t>(found - words.begin());
  // The words may be a file's own, as the names of devices are.
  const auto shown = [](const std::string& word) {
    const std::string quoted = quote(word);
    return quoted.size() == word.size() + 2 ? word : quoted;
  };
  std::string listed;
  for (const std::string& word : words) listed += (listed.empty() ? "" : ", ") + shown(word);
  return fail(EINVAL, "{} is not one of {}; the nearest is {}", quote(value), listed,
              shown(nearest(value, words)));
}

Result<void> parse_switch(std::string_view value, bool& result) {
  return parse_word(value, {{"1", true}, {"0", false}, {"true", true}, {"false", false}}, result);
}

Result<std::uint64_t> read_number(std::string_view value, std::uint64_t least, std::uint64_t most) {
  const bool negative = value.starts_with('-');
  const std::string_view digits = value.substr(negative ? 1 : 0);
  const char* end = digits.data() + digits.size();
  std::uint64_t number = 0;
  const auto [stop, error] = std::from_chars(digits.data(), end, number);
  if (error == std::errc::invalid_argument || stop != end) {
    return fail(EINVAL, "{} is not a whole number from {} to {}", quote(value), least, most);
  }
  const bool too_large = !negative && (error != std::errc{} || number > most);
  if (too_large || negative || number < least) {
    return fail(EINVAL, "{} is outside {} to {}; the nearest is {}", value, least, most,
                too_large ? most : least);
  }
  return number;
}

}  // namespace verbena
