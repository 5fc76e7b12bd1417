// The settings of one process, as `verbena run` leaves them in the environment.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/result.h"

namespace verbena {

enum class LinkLayer : std::uint8_t { kEthernet, kInfiniBand };

inline constexpr unsigned kMaxDeviceCount = 16;
// With the user, the slot and a multicast group, it must fit an abstract socket's name.
inline constexpr std::size_t kMaxFabricNameLength = 40;

struct Profile;

struct Config {
  std::string fabric = "default";
  unsigned count = 1;
  LinkLayer link_layer = LinkLayer::kEthernet;
  bool soft_devices = true;
  bool kernel_devices = false;
  bool quiet = false;
  std::string net;  // An interface or an address. Empty: no other machine is reached.
  bool sysfs = true;
  bool summary = false;
  bool require_traffic = false;
  bool strict = false;
  std::string report;  // A path, or empty.
  std::string pcap;    // A path, or empty.
  std::vector<std::string> faults;
  std::optional<std::uint64_t> seed;
  std::shared_ptr<const Profile> profile;  // Null: the device has its own limits.
};

// The first call fixes process_config() for good, and later ones do nothing.
void set_process_config(Config config);
bool has_process_config();

// The settings that all_devices() has loaded, as it has wherever a device exists. Until then, the
// defaults. The reference is good for the life of the process.
const Config& process_config();

}  // namespace verbena
