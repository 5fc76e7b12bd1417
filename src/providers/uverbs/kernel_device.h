// Finding the kernel's devices, and the provider that drives each.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/context.h"
#include "core/device.h"

namespace verbena::uverbs {

class KernelDevice;

struct PciIds {
  std::uint16_t vendor;
  std::uint16_t first_device;
  std::uint16_t last_device;
};

// A row of the table in providers/kernel_providers.cpp. The driver id decides where the kernel
// tells it; elsewhere a PCI id or the start of the device's name does.
struct Provider {
  const char* name;
  std::uint32_t driver_id;  // RDMA_DRIVER_*.
  std::span<const PciIds> pci_ids;
  std::string_view name_prefix;  // Empty if names say nothing.
  std::uint32_t oldest_abi;
  std::uint32_t newest_abi;
  Made<Context> (*open)(KernelDevice& device);
};

class KernelDevice final : public Device {
 public:
  KernelDevice(const Identity& identity, const Provider& provider)
      : Device(identity), provider_(provider) {}

  [[nodiscard]] const Provider& provider() const { return provider_; }
  [[nodiscard]] std::string node_path() const;

  Made<Context> open() override { return provider_.open(*this); }
  [[nodiscard]] bool is_safe_across_fork() const override;

 private:
  const Provider& provider_;
};

// Looks under $SYSFS_PATH or /sys. Explains each device that it has to leave out.
std::vector<std::unique_ptr<KernelDevice>> find_devices(std::span<const Provider* const> providers);

}  // namespace verbena::uverbs
