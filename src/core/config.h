// The settings of one process, as `verbena run` leaves them in the environment.
#pragma once

#include <cstdint>
#include <string>

#include "core/result.h"

namespace verbena {

enum class LinkLayer : std::uint8_t { kEthernet, kInfiniBand };

inline constexpr unsigned kMaxDeviceCount = 16;
// With the user, the slot and a multicast group, it must fit an abstract socket's name.
inline constexpr std::size_t kMaxFabricNameLength = 40;

struct Config {
  std::string fabric = "default";
  unsigned count = 1;
  LinkLayer link_layer = LinkLayer::kEthernet;
  bool soft_devices = true;
  bool kernel_devices = false;
  bool quiet = false;
};

// Reads the VERBENA_* variables. A bad value or an unknown name is refused with EINVAL.
Result<Config> config_from_environment();

}  // namespace verbena
