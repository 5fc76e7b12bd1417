#include "providers/uverbs/kernel_device.h"

#include <dirent.h>
#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/descriptor.h"
#include "providers/uverbs/netlink.h"
#include "providers/uverbs/sysfs.h"

namespace verbena::uverbs {
namespace {

using Providers = std::span<const Provider* const>;

constexpr std::string_view kNodePrefix = "uverbs";
constexpr std::string_view kRealSysfs = "/sys";

std::string path_of_node(std::string_view node) { return text("/dev/infiniband/{}", node); }

// In the order of their numbers.
std::vector<std::string> list_nodes(const std::string& directory) {
  std::vector<std::string> nodes;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(directory.c_str()), closedir);
  if (listing == nullptr) return nodes;
  while (const dirent* entry = readdir(listing.get())) {  // NOLINT(concurrency-mt-unsafe)
    const std::string_view name = entry->d_name;
    if (name.starts_with(kNodePrefix)) nodes.emplace_back(name);
  }
  std::ranges::sort(nodes, {}, [](std::string_view node) {
    return leading_number(node.substr(kNodePrefix.size()));
  });
  return nodes;
}

// A PCI device's modalias starts "pci:v0000VVVVd0000DDDD".
bool has_pci_id(std::string_view modalias, const PciIds& ids) {
  if (modalias.size() < 22 || !modalias.starts_with("pci:v")) return false;
  const auto device = leading_number(modalias.substr(14, 8), 16);
  return leading_number(modalias.substr(5, 8), 16) == ids.vendor && device >= ids.first_device &&
         device <= ids.last_device;
}

Result<const Provider*> choose_provider(Providers providers, const std::string& name,
                                        const std::string& directory, const NetlinkFacts& facts) {
  const std::string modalias = read_line(directory + "/device/modalias").value_or("");
  std::string known;
  for (const Provider* provider : providers) {
    const bool guessed =
        (!provider->name_prefix.empty() && name.starts_with(provider->name_prefix)) ||
        std::ranges::any_of(provider->pci_ids,
                            [&](const PciIds& ids) { return has_pci_id(modalias, ids); });
    if (facts.driver_id ? *facts.driver_id == provider->driver_id : guessed) return provider;
    known += text("{}{}", known.empty() ? "" : ", ", provider->name);
  }
  return fail(ENODEV, "none of Verbena's providers ({}) drives it", known);
}

// A container may have the host's sysfs without its nodes, or with other nodes under their names.
Result<void> check_node(const std::string& path, const std::string& numbers_file) {
  Result<std::string> numbers = read_line(numbers_file);
  if (!numbers) return pass_on(numbers);
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) {
    const int code = errno;
    return fail(code, "{}: {}; a container needs --device /dev/infiniband", path, errno_text(code));
  }
  if (!S_ISCHR(status.st_mode) ||
      text("{}:{}", major(status.st_rdev), minor(status.st_rdev)) != *numbers) {
    return fail(ENODEV, "{} is not the character device {}", path, quote(*numbers));
  }
  const Result<Descriptor> opened =
      Descriptor::adopt(open(path.c_str(), O_RDWR | O_CLOEXEC), "open it");
  if (!opened) return fail(opened.error().code, "{}: {}", path, opened.error().reason);
  return {};
}

Made<KernelDevice> examine(Providers providers, const std::string& root, const std::string& node,
                           const std::string& name) {
  const std::string verbs = root + "/class/infiniband_verbs/";
  const std::string directory = root + "/class/infiniband/" + name;
  if (name.empty() || name.size() >= IBV_SYSFS_NAME_MAX ||
      std::max(directory.size(), verbs.size() + node.size()) >= IBV_SYSFS_PATH_MAX) {
    return fail(ENAMETOOLONG, "its name or its path under {} does not fit ibv_device", quote(root));
  }
  Result<std::uint32_t> core_abi = read_number(verbs + "abi_version");
  if (!core_abi) return pass_on(core_abi);
  if (*core_abi != IB_USER_VERBS_ABI_VERSION) {
    return fail(EPROTO, "the kernel's verbs ABI is version {}, but Verbena speaks {}", *core_abi,
                IB_USER_VERBS_ABI_VERSION);
  }

  // Netlink describes the running kernel, which another tree need not.
  const NetlinkFacts facts = root == kRealSysfs ? ask_netlink(name) : NetlinkFacts{};
  Result<const Provider*> chosen = choose_provider(providers, name, directory, facts);
  if (!chosen) return pass_on(chosen);
  const Provider& provider = **chosen;
  Result<std::uint32_t> abi = read_number(verbs + node + "/abi_version");
  if (!abi) return pass_on(abi);
  if (*abi < provider.oldest_abi || *abi > provider.newest_abi) {
    return fail(EPROTO, "its driver's ABI is version {}, but the {} provider speaks {} to {}", *abi,
                provider.name, provider.oldest_abi, provider.newest_abi);
  }
  VERBENA_TRY(check_node(path_of_node(node), verbs + node + "/dev"));

  Result<std::uint32_t> type = read_number(directory + "/node_type");
  if (!type) return pass_on(type);
  std::array<std::uint8_t, 8> guid{};
  if (!read_groups(directory + "/node_guid", guid)) guid = {};  // The device works without one.
  const Device::Identity identity{
      .name = name,
      .node_name = node,
      .sysfs_root = root,
      .node_type = *type <= IBV_NODE_RNIC ? static_cast<ibv_node_type>(*type) : IBV_NODE_UNKNOWN,
      .guid = std::bit_cast<__be64>(guid),
      .kernel_index = facts.index};
  return std::make_unique<KernelDevice>(identity, provider);
}

}  // namespace

bool KernelDevice::is_safe_across_fork() const { return kernel_copies_on_fork(); }

std::string KernelDevice::node_path() const { return path_of_node(dev_name); }

std::vector<std::unique_ptr<KernelDevice>> find_devices(Providers providers) {
  const NoCancel no_cancel;
  const char* chosen_root = secure_getenv("SYSFS_PATH");
  const std::string root(chosen_root != nullptr && *chosen_root != '\0' ? chosen_root : kRealSysfs);
  const std::string verbs = root + "/class/infiniband_verbs/";

  std::vector<std::unique_ptr<KernelDevice>> devices;
  for (const std::string& node : list_nodes(verbs)) {
    Result<std::string> name = read_line(verbs + node + "/ibdev");
    Made<KernelDevice> device = name ? examine(providers, root, node, *name) : pass_on(name);
    if (device) {
      devices.push_back(std::move(*device));
      continue;
    }
    const Error& error = device.error();
    Error skipped =
        fail(error.code, "skipping {}: {}", quote(name.value_or(node)), error.reason).value();
    skipped.site = error.site;
    recall(explain({}, skipped));
  }
  return devices;
}

}  // namespace verbena::uverbs
