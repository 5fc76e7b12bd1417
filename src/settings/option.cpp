// What every option does. The options themselves are in options.cpp.
#include <unistd.h>

#include <cstdlib>
#include <memory>

#include "core/parsing.h"
#include "settings/options.h"

namespace verbena {
namespace {

Result<std::string> working_directory() {
  const std::unique_ptr<char, void (*)(void*)> path(getcwd(nullptr, 0), std::free);
  if (path == nullptr) return fail_errno("find the current directory");
  return path.get();
}

}  // namespace

bool any_value(std::string_view /*value*/) { return true; }

std::string Option::flag() const { return "--" + std::string(name); }

std::string Option::variable() const {
  std::string result(kVariablePrefix);
  for (const char c : name) result += c == '-' ? '_' : static_cast<char>(c - 'a' + 'A');
  return result;
}

bool Option::is_relative_path(std::string_view value) const {
  return names_file != nullptr && !value.empty() && !value.starts_with('/') && names_file(value);
}

Result<void> Option::parse_all(std::string_view value, Config& config) const {
  if (!repeatable) return parse(value, config);
  for (const std::string_view each : split_list(value, kListSeparators)) {
    VERBENA_TRY(parse(each, config));
  }
  return {};
}

Result<void> Option::set(std::string_view source, std::string_view value, Config& config) const {
  if (auto parsed = parse_all(value, config); !parsed) {
    return fail(EINVAL, "{}: {}", source, parsed.error().reason);
  }
  return {};
}

Result<std::string> Option::value_to_export(std::span<const std::string> flags) const {
  const char* inherited = std::getenv(variable().c_str());  // NOLINT(concurrency-mt-unsafe)
  std::string value = flags.empty() && inherited != nullptr ? inherited : "";
  for (const std::string& each : flags) {
    Config checked;
    VERBENA_TRY(set(flag(), each, checked));
    if (!repeatable) value.clear();
    if (!value.empty()) value += kListSeparators.front();
    value += each;
  }
  if (!is_relative_path(value)) return value;
  Result<std::string> directory = working_directory();
  if (!directory) return pass_on(directory);
  return text("{}/{}", *directory == "/" ? "" : *directory, value);
}

}  // namespace verbena
