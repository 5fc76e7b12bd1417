// The devices of this process, from every provider.
#pragma once

#include <memory>
#include <span>

#include "core/device.h"
#include "core/result.h"

namespace verbena {

// The first call that succeeds reads the configuration and fixes the list for good.
Result<std::span<const std::unique_ptr<Device>>> all_devices();

bool is_software_device(const Device& device);

// Sees that a process with an open software device has the thread that times fault rules.
Result<void> start_fault_clock();

// Fails if a fork could corrupt transfers on any of them.
Result<void> check_fork_safety();

}  // namespace verbena
