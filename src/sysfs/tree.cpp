#include "sysfs/tree.h"

#include <endian.h>
#include <net/if.h>

#include <algorithm>
#include <bit>
#include <memory>
#include <span>

#include "core/context.h"
#include "core/rates.h"
#include "providers/devices.h"
#include "settings/environment.h"
#include "sysfs/interface.h"

namespace verbena::sysfs {
namespace {

constexpr std::uint8_t kPort = 1;

Entry attribute(std::string name, const std::string& line) {
  return {.name = std::move(name), .mode = S_IFREG | 0444, .text = line + '\n'};
}

Entry link_to(std::string name, std::string target) {
  return {.name = std::move(name), .mode = S_IFLNK | 0777, .text = std::move(target)};
}

Entry directory(std::string name, std::function<Entries()> children) {
  return {.name = std::move(name), .mode = S_IFDIR | 0755, .children = std::move(children)};
}

Entry directory_of(std::string name, const Entries& children) {
  return directory(std::move(name), [children] { return children; });
}

// Files named 0, 1, 2 and so on. As in the kernel, one with nothing to say gives EINVAL.
Entry table(std::string name, int size, const std::function<std::string(unsigned)>& line_of) {
  return directory(std::move(name), [=] {
    Entries rows;
    for (int index = 0; index < size; ++index) {
      const std::string line = line_of(index);
      rows.push_back(attribute(std::to_string(index), line));
      if (line.empty()) rows.back().open_error = EINVAL;
    }
    return rows;
  });
}

std::string hex_groups(std::span<const std::uint8_t> bytes) {
  std::string groups;
  for (std::size_t at = 0; at < bytes.size(); at += 2) {
    groups += text("{}{:02x}{:02x}", at == 0 ? "" : ":", bytes[at], bytes[at + 1]);
  }
  return groups;
}

std::string guid_text(__be64 guid) {
  return hex_groups(std::bit_cast<std::array<std::uint8_t, sizeof guid>>(guid));
}

std::string numbered(unsigned value, std::initializer_list<const char*> names) {
  return text("{}: {}", value, value < names.size() ? names.begin()[value] : "<unknown>");
}

std::string rate_text(const ibv_port_attr& port) {
  const PortRate rate = rate_of(port);
  return text("{}{} Gb/sec ({}X {})", rate.tenths / 10, rate.tenths % 10 != 0 ? ".5" : "",
              rate.lanes, rate.speed_name);
}

std::string interface_of(Context& context, unsigned gid_index) {
  const Result<ibv_gid_entry> entry = context.read_gid(kPort, gid_index);
  std::array<char, IF_NAMESIZE> name{};
  if (entry && entry->ndev_ifindex != 0) if_indextoname(entry->ndev_ifindex, name.data());
  return name.data();
}

Entries port_files(const std::shared_ptr<Context>& context) {
  const Result<ibv_port_attr> port = context->read_port(kPort);
  if (!port) return {};
  const auto gid = [=](unsigned index) {
    return hex_groups(context->read_gid(kPort, index).value_or(ibv_gid_entry{}).gid.raw);
  };
  const auto type = [=](unsigned index) {
    const Result<ibv_gid_entry> entry = context->read_gid(kPort, index);
    if (!entry) return "";
    return entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1";
  };
  const auto interface = [=](unsigned index) { return interface_of(*context, index); };
  const auto pkey = [=](unsigned index) {
    return text("{:#06x}", be16toh(context->read_pkey(kPort, index).value_or(0)));
  };
  return {
      attribute("cap_mask", text("{:#010x}", port->port_cap_flags)),
      directory_of("gid_attrs", {table("ndevs", port->gid_tbl_len, interface),
                                 table("types", port->gid_tbl_len, type)}),
      table("gids", port->gid_tbl_len, gid),
      attribute("lid", text("{:#x}", port->lid)),
      attribute("lid_mask_count", std::to_string(port->lmc)),
      attribute("link_layer",
                port->link_layer == IBV_LINK_LAYER_ETHERNET ? "Ethernet" : "InfiniBand"),
      attribute("phys_state",
                numbered(port->phys_state, {"<unknown>", "Sleep", "Polling", "Disabled",
                                            "PortConfigurationTraining", "LinkUp"})),
      table("pkeys", port->pkey_tbl_len, pkey),
      attribute("rate", rate_text(*port)),
      attribute("sm_lid", text("{:#x}", port->sm_lid)),
      attribute("sm_sl", std::to_string(port->sm_sl)),
      attribute("state", numbered(port->state, {"NOP", "DOWN", "INIT", "ARMED", "ACTIVE"})),
  };
}

// The context is not one of the program's: it is on no list, and holds no object.
std::function<Entries()> read_from(Device& device,
                                   Entries (*files)(const std::shared_ptr<Context>&)) {
  return [&device, files] {
    Made<Context> context = device.open_for_queries();
    return context ? files(std::move(*context)) : Entries();
  };
}

Entries node_files(const std::shared_ptr<Context>& context) {
  const Result<ibv_device_attr_ex> all = context->read_attributes();
  if (!all) return {};
  const ibv_device_attr& attr = all->orig_attr;
  const std::string name = context->device().name;
  return {
      link_to("device", "../../../" + name),
      attribute("fw_ver", attr.fw_ver),
      attribute("node_desc", "Verbena software device"),
      attribute("node_guid", guid_text(attr.node_guid)),
      attribute("node_type", numbered(context->device().node_type, {"<unknown>", "CA"})),
      directory_of("ports",
                   {directory(std::to_string(kPort), [=] { return port_files(context); })}),
      attribute("sys_image_guid", guid_text(attr.sys_image_guid)),
  };
}

Entries interface_links(const std::shared_ptr<Context>& context) {
  Entries links;
  const int size = context->read_port(kPort).value_or(ibv_port_attr{}).gid_tbl_len;
  for (int index = 0; index < size; ++index) {
    const std::string name = interface_of(*context, index);
    if (name.empty() || std::ranges::find(links, name, &Entry::name) != links.end()) continue;
    links.push_back(link_to(name, "../../../../../class/net/" + name));
  }
  return links;
}

// What a PCI function's directory is to an adapter.
Entry parent_of(Device& device) {
  Entries entries = {
      directory_of("infiniband", {directory(device.name, read_from(device, node_files))}),
      attribute("numa_node", "-1")};
  // Programs take it that this is never empty.
  if (process_config().link_layer == LinkLayer::kEthernet) {
    entries.push_back(directory("net", read_from(device, interface_links)));
  }
  return directory_of(device.name, entries);
}

}  // namespace

Entries top_directories() {
  if (!load_process_config()) return {};
  if (!process_config().sysfs || !process_config().soft_devices) return {};
  const auto devices = all_devices();
  if (!devices) return {};
  Entries links;
  Entries nodes;
  Entries parents;
  for (const std::unique_ptr<Device>& device : *devices) {
    if (!is_software_device(*device)) continue;
    const std::string name = device->name;
    links.push_back(link_to(name, text("../../devices/virtual/verbena/{0}/infiniband/{0}", name)));
    nodes.push_back({.name = device->dev_name, .mode = S_IFCHR | 0666});
    parents.push_back(parent_of(*device));
  }
  if (links.empty()) return {};
  return {directory_of(kClassDirectory, links), directory_of(kNodeDirectory, nodes),
          directory_of(kDeviceDirectory, parents)};
}

}  // namespace verbena::sysfs
