// What only RDMA netlink tells about a device.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace verbena::uverbs {

struct NetlinkFacts {
  int index = -1;
  std::optional<std::uint32_t> driver_id;
};

// Sandboxes often forbid netlink and old kernels lack the questions, so this may learn nothing.
NetlinkFacts ask_netlink(std::string_view device_name);

// Whether fork copies pinned pages at once, so that the parent keeps the ones that a device uses.
bool kernel_copies_on_fork();

}  // namespace verbena::uverbs
