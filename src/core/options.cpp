#include "core/options.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <initializer_list>
#include <utility>
#include <vector>

#include "core/spelling.h"

namespace verbena {
namespace {

template <class T>
Result<void> parse_word(std::string_view value,
                        std::initializer_list<std::pair<std::string_view, T>> meanings, T& result) {
  std::vector<std::string> words;
  std::string listed;
  for (const auto& [word, meaning] : meanings) {
    if (word == value) {
      result = meaning;
      return {};
    }
    words.emplace_back(word);
    listed += listed.empty() ? "" : ", ";
    listed += word;
  }
  return fail(EINVAL, "{} is not one of {}; the nearest is {}", quote(value), listed,
              nearest(value, words));
}

Result<void> parse_switch(std::string_view value, bool& result) {
  return parse_word(value, {{"1", true}, {"0", false}, {"true", true}, {"false", false}}, result);
}

Result<void> parse_number(std::string_view value, unsigned least, unsigned most, unsigned& result) {
  long long number = 0;
  const char* end = value.data() + value.size();
  const auto [stop, error] = std::from_chars(value.data(), end, number);
  if (error == std::errc::invalid_argument || stop != end) {
    return fail(EINVAL, "{} is not a whole number from {} to {}", quote(value), least, most);
  }
  if (error == std::errc::result_out_of_range || number < least || number > most) {
    const bool too_large = !value.starts_with('-') && (number > most || error != std::errc{});
    return fail(EINVAL, "{} is outside {} to {}; the nearest is {}", value, least, most,
                too_large ? most : least);
  }
  result = static_cast<unsigned>(number);
  return {};
}

// Not std::isalnum: what a name may hold must not depend on the program's locale.
bool is_fabric_character(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '.' ||
         c == '_' || c == '-';
}

Result<void> parse_fabric(std::string_view value, Config& config) {
  std::string valid(value.substr(0, kMaxFabricNameLength));
  std::ranges::replace_if(
      valid, [](char c) { return !is_fabric_character(c); }, '-');
  if (value.empty() || valid != value) {
    return fail(EINVAL, "{} is not 1 to {} letters, digits, '.', '_' or '-'; the nearest is {}",
                quote(value), kMaxFabricNameLength, quote(value.empty() ? Config{}.fabric : valid));
  }
  config.fabric = value;
  return {};
}

Result<void> parse_count(std::string_view value, Config& config) {
  return parse_number(value, 1, kMaxDeviceCount, config.count);
}

Result<void> parse_link_layer(std::string_view value, Config& config) {
  return parse_word(value,
                    {{"ethernet", LinkLayer::kEthernet}, {"infiniband", LinkLayer::kInfiniBand}},
                    config.link_layer);
}

Result<void> parse_devices(std::string_view value, Config& config) {
  std::pair<bool, bool> offered;
  VERBENA_TRY(parse_word(
      value, {{"soft", {true, false}}, {"kernel", {false, true}}, {"all", {true, true}}}, offered));
  config.soft_devices = offered.first;
  config.kernel_devices = offered.second;
  return {};
}

Result<void> parse_quiet(std::string_view value, Config& config) {
  return parse_switch(value, config.quiet);
}

constexpr auto kOptions = std::to_array<Option>({
    {"fabric", "NAME", "Meet only the processes on this fabric (default: default)", parse_fabric},
    {"count", "N", "Offer N devices, from verbena0 up (default: 1)", parse_count},
    {"link-layer", "LAYER", "ethernet for RoCE v2 (default), or infiniband for LIDs",
     parse_link_layer},
    {"devices", "WHICH", "soft (default), kernel for rxe and adapters, or all", parse_devices},
    {"quiet", "", "Print no reasons for failed verbs", parse_quiet},
});

}  // namespace

std::string Option::flag() const { return "--" + std::string(name); }

std::string Option::variable() const {
  std::string result(kVariablePrefix);
  for (const char c : name) result += c == '-' ? '_' : static_cast<char>(c - 'a' + 'A');
  return result;
}

Result<void> Option::set(std::string_view source, std::string_view value, Config& config) const {
  if (auto parsed = parse(value, config); !parsed) {
    return fail(EINVAL, "{}: {}", source, parsed.error().reason);
  }
  return {};
}

std::span<const Option> options() { return kOptions; }

}  // namespace verbena
