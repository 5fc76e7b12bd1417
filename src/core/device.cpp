#include "core/device.h"

#include <span>

#include "core/context.h"

namespace verbena {
namespace {

void store_name(std::span<char> field, std::string_view value) {
  value.copy(field.data(), field.size() - 1);
}

}  // namespace

Device::Device(const Identity& identity)
    : ibv_device{}, guid_(identity.guid), kernel_index_(identity.kernel_index) {
  node_type = identity.node_type;
  transport_type = node_type == IBV_NODE_RNIC ? IBV_TRANSPORT_IWARP : IBV_TRANSPORT_IB;
  store_name(name, identity.name);
  store_name(dev_name, identity.node_name);
  store_name(dev_path,
             text("{}/class/infiniband_verbs/{}", identity.sysfs_root, identity.node_name));
  store_name(ibdev_path, text("{}/class/infiniband/{}", identity.sysfs_root, identity.name));
}

Made<Context> Device::open_for_queries() { return open(); }

}  // namespace verbena
