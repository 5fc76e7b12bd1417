#include "providers/devices.h"

#include <atomic>
#include <vector>

#include "core/config.h"
#include "core/explain.h"
#include "core/profile.h"
#include "fault/rule_set.h"
#include "providers/kernel_providers.h"
#include "providers/soft/device_faults.h"
#include "providers/soft/node.h"
#include "providers/soft/soft_device.h"
#include "settings/environment.h"
#include "strict/strict.h"

namespace verbena {
namespace {

using DeviceList = std::vector<std::unique_ptr<Device>>;

// Never freed: other threads, and the program's own destructors, may use a device during exit.
constinit std::atomic<const DeviceList*> published_devices{nullptr};

Result<std::unique_ptr<DeviceList>> find_devices() {
  VERBENA_TRY(load_process_config());
  const Config& config = process_config();
  set_quiet(config.quiet);
  if (config.strict) strict::enable();
  if (config.profile != nullptr && !config.profile->caveat.empty()) {
    explain({}, {.reason = config.profile->caveat});
  }
  auto devices = std::make_unique<DeviceList>();
  if (config.soft_devices) VERBENA_TRY(soft::add_devices(config, *devices));
  if (config.kernel_devices) add_kernel_devices(*devices);

  std::vector<fault::DeviceFacts> facts;
  for (const std::unique_ptr<Device>& device : *devices) {
    facts.push_back(is_software_device(*device)
                        ? soft::facts_for_faults(static_cast<soft::SoftDevice&>(*device))
                        : fault::DeviceFacts{device->name});
  }
  VERBENA_TRY(fault::rules().load(config.faults, config.seed.value_or(0), std::move(facts)));
  return devices;
}

}  // namespace

// There is no lock for a fork to leave held. Threads that race each make a list and one is kept, so
// making a Device must have no effect beyond the object.
Result<std::span<const std::unique_ptr<Device>>> all_devices() {
  const DeviceList* devices = published_devices.load();
  if (devices != nullptr) return *devices;
  Result<std::unique_ptr<DeviceList>> found = find_devices();
  if (!found) return pass_on(found);
  if (published_devices.compare_exchange_strong(devices, found->get())) devices = found->release();
  return *devices;
}

bool is_software_device(const Device& device) {
  return dynamic_cast<const soft::SoftDevice*>(&device) != nullptr;
}

Result<void> start_fault_clock() { return soft::Node::join_fabric_if_open(); }

Result<void> check_fork_safety() {
  auto devices = all_devices();
  if (!devices) return pass_on(devices);
  for (const std::unique_ptr<Device>& device : *devices) {
    if (device->is_safe_across_fork()) continue;
    return fail(EOPNOTSUPP,
                "on this kernel a fork can corrupt {}'s transfers; use Linux 5.13 or later",
                describe(device->subject()));
  }
  return {};
}

}  // namespace verbena
