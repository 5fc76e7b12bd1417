// The providers of devices that the kernel offers.
#pragma once

#include <memory>
#include <vector>

#include "core/device.h"

namespace verbena {

// Appends each of the kernel's devices that one of them can drive.
void add_kernel_devices(std::vector<std::unique_ptr<Device>>& devices);

}  // namespace verbena
