// verbena0 and its siblings: their identities and addresses. All share one process's Node.
#pragma once

#include <atomic>
#include <memory>
#include <vector>

#include "core/config.h"
#include "core/device.h"
#include "wire/packet.h"

namespace verbena::soft {

// Where an address vector leads.
struct Path {
  wire::Routing routing;
  bool reachable = true;  // Nothing answers at an unknown LID, but nothing refuses it either.
  bool multicast = false;
};

class SoftDevice final : public Device {
 public:
  SoftDevice(Config config, unsigned index);

  Result<std::unique_ptr<Context>> open() override;

  [[nodiscard]] const Config& config() const { return config_; }
  [[nodiscard]] bool is_roce() const { return config_.link_layer == LinkLayer::kEthernet; }
  [[nodiscard]] std::uint16_t lid() const { return is_roce() ? 0 : tag(); }
  // As in wire::Arrival.
  [[nodiscard]] std::uint8_t tag() const { return static_cast<std::uint8_t>(index_ + 1); }
  [[nodiscard]] Result<ibv_gid_entry> gid(std::uint32_t index) const;
  // `attr` has passed check_address().
  [[nodiscard]] Result<Path> resolve(const ibv_ah_attr& attr) const;

  std::atomic<std::size_t>& device_memory_in_use() { return device_memory_in_use_; }

 private:
  struct Interface {
    wire::Gid address;
    std::uint32_t index;
  };
  static std::vector<Interface> read_interfaces();
  [[nodiscard]] bool is_local(const wire::Gid& gid) const;

  Config config_;
  unsigned index_;
  std::vector<Interface> interfaces_;  // As at the start, so that the GID table never changes.
  Interface primary_;
  std::atomic<std::size_t> device_memory_in_use_{0};
};

void add_devices(const Config& config, std::vector<std::unique_ptr<Device>>& devices);

}  // namespace verbena::soft
