#include "settings/options.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/parsing.h"
#include "core/profile.h"
#include "fault/rule.h"
#include "settings/profile_loading.h"

namespace verbena {
namespace {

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

Result<void> parse_no_sysfs(std::string_view value, Config& config) {
  bool hidden = false;
  VERBENA_TRY(parse_switch(value, hidden));
  config.sysfs = !hidden;
  return {};
}

// Whether it exists is for each process to find: a launcher may run on another machine.
Result<void> parse_net(std::string_view value, Config& config) {
  config.net = value;
  return {};
}

Result<void> parse_quiet(std::string_view value, Config& config) {
  return parse_switch(value, config.quiet);
}

Result<void> parse_summary(std::string_view value, Config& config) {
  return parse_switch(value, config.summary);
}

Result<void> parse_require_traffic(std::string_view value, Config& config) {
  return parse_switch(value, config.require_traffic);
}

Result<void> parse_pcap(std::string_view value, Config& config) {
  config.pcap = value;
  return {};
}

Result<void> parse_profile(std::string_view value, Config& config) {
  return load_profile(value).map([&](Profile profile) {
    config.profile = std::make_shared<const Profile>(std::move(profile));
  });
}

Result<void> parse_fault(std::string_view value, Config& config) {
  return fault::parse_rule(value).map(
      [&](const fault::Rule& rule) { config.faults.push_back(rule.text); });
}

Result<void> parse_seed(std::string_view value, Config& config) {
  return read_number(value, 0, fault::kUnlimited).map([&](auto seed) { config.seed = seed; });
}

// config_from_environment() reads the file last, once it knows what the variables override.
Result<void> parse_config(std::string_view /*value*/, Config& /*config*/) { return {}; }

Result<void> parse_strict(std::string_view value, Config& config) {
  return parse_switch(value, config.strict);
}

Result<void> parse_report(std::string_view value, Config& config) {
  if (value.empty()) return fail(EINVAL, "the file's name is empty");
  config.report = value;
  return {};
}

constexpr auto kOptions = std::to_array<Option>({
    {"fabric", "NAME", "Meet only the processes on this fabric (default: default)", parse_fabric},
    {"count", "N", "Offer N devices, from verbena0 up (default: 1)", parse_count},
    {"link-layer", "LAYER", "ethernet for RoCE v2 (default), or infiniband for LIDs",
     parse_link_layer},
    {"devices", "WHICH", "soft (default), kernel for rxe and adapters, or all", parse_devices},
    {"no-sysfs", "", "Show no files for the devices under /sys and /dev", parse_no_sysfs},
    {"net", "WHERE", "Reach other machines through this interface or address, by RoCE v2",
     parse_net},
    {"quiet", "", "Print no reasons for failed verbs", parse_quiet},
    {"strict", "", "Find misuse that adapters hide, and fail the run on errors", parse_strict},
    {"report", "FILE", "The same, and write the findings to FILE as JSON lines", parse_report,
     false, any_value},
    {"summary", "", "At the end, print what all the run's processes moved", parse_summary},
    {"require-traffic", "", "Fail if nothing went through the software device",
     parse_require_traffic},
    {"pcap", "FILE", "Write the run's packets to a file that Wireshark reads", parse_pcap, false,
     any_value},
    {"profile", "NAME|FILE", "Take on the limits of an adapter, or of a saved ibv_devinfo -v",
     parse_profile, false, is_profile_path},
    {"fault", "RULE", "Inject a fault, such as drop,chance=5%; see verbena fault --help",
     parse_fault, true},
    {"seed", "N", "Choose which faults a chance gives (default: 0)", parse_seed},
    {"config", "FILE", "Read options from a TOML file", parse_config, false, any_value},
});

}  // namespace

std::span<const Option> options() { return kOptions; }

}  // namespace verbena
