#include "settings/config_file.h"

#include <algorithm>

#include "core/profile.h"
#include "core/spelling.h"
#include "settings/profile_loading.h"
#include "settings/profile_parsing.h"
#include "settings/text_file.h"
#include "settings/toml_document.h"

namespace verbena {
namespace {

// Options are spelt with '-' and ibv_devinfo's figures with '_', and nobody remembers which.
bool is_same_key(std::string_view typed, std::string_view name) {
  const auto fold = [](char c) { return c == '_' ? '-' : c; };
  return std::ranges::equal(typed, name, {}, fold, fold);
}

const Option* option_with_key(std::string_view key) {
  const auto found = std::ranges::find_if(
      options(), [&](const Option& option) { return is_same_key(key, option.name); });
  return found != options().end() ? &*found : nullptr;
}

const FigureRule* figure_with_key(std::string_view key) {
  const auto found = std::ranges::find_if(
      figure_rules(), [&](const FigureRule& rule) { return is_same_key(key, rule.name); });
  return found != figure_rules().end() ? &*found : nullptr;
}

class ConfigFile {
 public:
  explicit ConfigFile(std::string path) : path_(std::move(path)) {}

  Result<void> apply(const TomlValue& top, std::vector<const Option*>& given, Config& config) const;

 private:
  [[nodiscard]] Failure refuse(const TomlValue& value, std::string_view why) const {
    return fail(EINVAL, "{}: {}", place_in_file(path_, value.line), why);
  }
  // Runs `parse` on the text of a value, and says where a refusal arose.
  template <class Parse>
  Result<void> read(std::string_view key, const TomlValue& value, Parse parse) const;
  Result<void> check_unique(const TomlValue& table) const;
  [[nodiscard]] Failure refuse_option_key(const TomlValue& entry) const;
  [[nodiscard]] Failure refuse_profile_key(const TomlValue& entry) const;
  [[nodiscard]] std::string anchored(const Option& option, const std::string& value) const;
  Result<void> set_option(const Option& option, const TomlValue& value, Config& config) const;
  Result<void> set_profile(const Option& option, const TomlValue& table, Config& config) const;
  Result<void> set_gids(const TomlValue& list, Profile& profile) const;

  std::string path_;
};

template <class Parse>
Result<void> ConfigFile::read(std::string_view key, const TomlValue& value, Parse parse) const {
  if (value.type != TomlValue::Type::kText) {
    return refuse(value, text("{} takes one string, whole number, true or false", key));
  }
  if (value.text.find('\0') != std::string::npos) {
    return refuse(value, text("{} cannot hold a null character", key));
  }
  const Result<void> parsed = parse(value.text);
  return parsed ? parsed : refuse(value, text("{}: {}", key, parsed.error().reason));
}

// TOML forbids a repeated key, but does not know that two spellings are one.
Result<void> ConfigFile::check_unique(const TomlValue& table) const {
  for (auto entry = table.items.begin(); entry != table.items.end(); ++entry) {
    for (auto earlier = table.items.begin(); earlier != entry; ++earlier) {
      if (!is_same_key(entry->key, earlier->key)) continue;
      return refuse(*entry, text("{} was set on line {}", quote(entry->key), earlier->line));
    }
  }
  return {};
}

Failure ConfigFile::refuse_option_key(const TomlValue& entry) const {
  if (figure_with_key(entry.key) != nullptr) {
    return refuse(entry, text("{} belongs below a line that says [profile]", entry.key));
  }
  std::vector<std::string> keys;
  for (const Option& option : options()) {
    if (option.name != "config") keys.emplace_back(option.name);
  }
  return refuse(
      entry, text("unknown key {}; the nearest is {}", quote(entry.key), nearest(entry.key, keys)));
}

Failure ConfigFile::refuse_profile_key(const TomlValue& entry) const {
  if (option_with_key(entry.key) != nullptr) {
    return refuse(entry, text("{} is an option; move it above [profile]", entry.key));
  }
  std::vector<std::string> keys = {"base", "gids"};
  for (const FigureRule& rule : figure_rules()) keys.emplace_back(rule.name);
  return refuse(entry, text("unknown key {} in [profile]; the nearest is {}", quote(entry.key),
                            nearest(entry.key, keys)));
}

// A path starts from the file's directory, so that it means the same in every process.
std::string ConfigFile::anchored(const Option& option, const std::string& value) const {
  return option.is_relative_path(value) ? path_.substr(0, path_.rfind('/') + 1) + value : value;
}

Result<void> ConfigFile::set_option(const Option& option, const TomlValue& value,
                                    Config& config) const {
  if (option.name == "config") return refuse(value, "one configuration file cannot name another");
  if (option.name == "profile" && value.type == TomlValue::Type::kTable) {
    return set_profile(option, value, config);
  }
  const auto parse = [&](const std::string& each) {
    return option.parse_all(anchored(option, each), config);
  };
  if (!option.repeatable || value.type != TomlValue::Type::kArray) {
    return read(option.name, value, parse);
  }
  for (const TomlValue& item : value.items) VERBENA_TRY(read(option.name, item, parse));
  return {};
}

Result<void> ConfigFile::set_profile(const Option& option, const TomlValue& table,
                                     Config& config) const {
  Profile profile;
  const auto base = std::ranges::find(table.items, "base", &TomlValue::key);
  if (base != table.items.end()) {
    VERBENA_TRY(read("base", *base, [&](const std::string& value) {
      return load_profile(anchored(option, value)).map([&](Profile loaded) {
        profile = std::move(loaded);
      });
    }));
  }
  for (const TomlValue& entry : table.items) {
    if (const FigureRule* rule = figure_with_key(entry.key)) {
      VERBENA_TRY(read(rule->name, entry, [&](const std::string& value) {
        return parse_figure(*rule, value).map([&](std::uint64_t number) {
          profile[rule->figure] = number;
        });
      }));
    } else if (entry.key == "gids") {
      VERBENA_TRY(set_gids(entry, profile));
    } else if (entry.key != "base") {
      return refuse_profile_key(entry);
    }
  }
  VERBENA_TRY(check_unique(table));
  profile.name = quote(path_.substr(path_.rfind('/') + 1));
  config.profile = std::make_shared<const Profile>(std::move(profile));
  return {};
}

Result<void> ConfigFile::set_gids(const TomlValue& list, Profile& profile) const {
  if (list.type != TomlValue::Type::kArray || list.items.empty() ||
      list.items.size() > kMaxGidSlots) {
    return refuse(list, text(R"(gids takes a list of 1 to {}, as in ["link-local v2", "ipv4 v2"])",
                             kMaxGidSlots));
  }
  profile.gids.clear();
  for (const TomlValue& item : list.items) {
    VERBENA_TRY(read("gids", item, [&](const std::string& value) {
      return parse_gid_slot(value).map([&](GidSlot slot) { profile.gids.push_back(slot); });
    }));
  }
  return {};
}

Result<void> ConfigFile::apply(const TomlValue& top, std::vector<const Option*>& given,
                               Config& config) const {
  for (const TomlValue& entry : top.items) {
    const Option* option = option_with_key(entry.key);
    if (option == nullptr) return refuse_option_key(entry);
    // As with a variable, so that a template can leave one blank.
    if (entry.type == TomlValue::Type::kText && entry.text.empty()) continue;
    Config overridden;
    VERBENA_TRY(
        set_option(*option, entry, std::ranges::count(given, option) != 0 ? overridden : config));
    given.push_back(option);
  }
  return check_unique(top);
}

}  // namespace

Result<void> apply_config_file(const std::string& path, std::vector<const Option*>& given,
                               Config& config) {
  Result<TomlValue> top = read_toml_file(path);
  if (!top) return pass_on(top);
  return ConfigFile(path).apply(*top, given, config);
}

}  // namespace verbena
