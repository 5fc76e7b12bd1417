#include "harness/sysfs.h"

#include <ftw.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace verbena::model {

SysfsTree::SysfsTree(const Identity& identity) : creator_(getpid()) {
  const char* temporary = secure_getenv("TMPDIR");
  root_ = std::string(temporary != nullptr ? temporary : "/tmp") + "/adapter-model-XXXXXX";
  if (mkdtemp(root_.data()) == nullptr) violation("cannot create " + root_);

  char modalias[64];
  std::snprintf(modalias, sizeof modalias, "pci:v%08Xd%08Xsv00000000sd00000000bc02sc00i00",
                identity.pci_vendor, identity.pci_device);
  const std::string verbs = "class/infiniband_verbs/";
  put(verbs + "abi_version", "6");
  put(verbs + "uverbs0/ibdev", identity.name);
  put(verbs + "uverbs0/dev", "1:3");  // /dev/null stands in for the node.
  put(verbs + "uverbs0/abi_version", std::to_string(identity.abi_version));
  put(verbs + "uverbs0/device/modalias", modalias);

  const std::string device = "class/infiniband/" + identity.name + "/";
  put(device + "node_type", identity.node_type);
  put(device + "node_guid", "0200:00ff:fe00:0001");
  put(device + "sys_image_guid", "0200:00ff:fe00:0001");
  put(device + "fw_ver", "0.0.1");
  put(device + "device/modalias", modalias);
  put(device + "ports/1/pkeys/0", "0xffff");
  put(device + "ports/1/gids/0", identity.is_roce ? "0000:0000:0000:0000:0000:ffff:7f00:0001"
                                                  : "0200:0000:0001:0000:0000:0000:0000:0000");
  put(device + "ports/1/gid_attrs/types/0", identity.is_roce ? "RoCE v2" : "IB/RoCE v1");
  put(device + "ports/1/gid_attrs/ndevs/0", "lo");
  setenv("SYSFS_PATH", root_.c_str(), 1);  // NOLINT(concurrency-mt-unsafe): before main.
}

SysfsTree::~SysfsTree() {
  if (getpid() != creator_) return;
  const auto remove_one = [](const char* path, const struct stat*, int, FTW*) {
    return std::remove(path);
  };
  nftw(root_.c_str(), remove_one, 8, FTW_DEPTH | FTW_PHYS);  // NOLINT(concurrency-mt-unsafe)
}

void SysfsTree::put(const std::string& path, const std::string& line) const {
  const std::string full = root_ + "/" + path;
  for (auto end = root_.size(); (end = full.find('/', end + 1)) != std::string::npos;) {
    mkdir(full.substr(0, end).c_str(), 0700);
  }
  std::FILE* file = std::fopen(full.c_str(), "we");
  if (file == nullptr) violation("cannot write " + full);
  std::fprintf(file, "%s\n", line.c_str());
  std::fclose(file);
}

}  // namespace verbena::model
