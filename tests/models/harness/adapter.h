// What a model of one adapter implements: the kernel driver's half of each command, and the
// hardware. The harness has checked sizes and handles, and holds one lock around every call.
#pragma once

#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "harness/machine.h"

namespace verbena::model {

// Throw this to fail the command in progress.
struct Refusal {
  int code;
};

// The provider's part of a command.
struct DriverData {
  std::span<const std::byte> input;
  std::span<std::byte> output;

  // A short request is padded with zeros.
  template <class T>
  [[nodiscard]] T request() const {
    T value{};
    std::copy_n(input.begin(), std::min(input.size(), sizeof value),
                reinterpret_cast<std::byte*>(&value));
    return value;
  }
  // The reply is cut to the room that the provider gave.
  template <class T>
  void reply(const T& value) const {
    std::copy_n(reinterpret_cast<const std::byte*>(&value), std::min(output.size(), sizeof value),
                output.begin());
  }
};

struct Identity {
  std::string name;       // "cxgb4_0"
  std::string node_type;  // "1: CA" or "4: RNIC"
  std::uint16_t pci_vendor;
  std::uint16_t pci_device;
  int abi_version;
  bool is_roce;  // Gives the port a RoCE v2 GID, ::ffff:127.0.0.1, at index 0.
};

class Adapter {
 public:
  virtual ~Adapter() = default;

  [[nodiscard]] virtual Identity identity() const = 0;
  // Both arrive filled with plausible values, for one active Ethernet port.
  virtual void describe(ib_uverbs_query_device_resp& device) const = 0;
  virtual void describe(ib_uverbs_query_port_resp& /*port*/) const {}

  virtual void open_context(const DriverData& data) = 0;
  virtual void alloc_pd(std::uint32_t pd, const DriverData& data) = 0;
  virtual void create_ah(std::uint32_t /*handle*/, const ib_uverbs_ah_attr& /*attributes*/,
                         const DriverData& /*data*/) {
    throw Refusal{EOPNOTSUPP};
  }

  // The objects stay at their addresses until they are destroyed.
  // Sets cq.entries to what it grants.
  virtual void create_cq(Cq& cq, const DriverData& data) = 0;
  virtual void destroy_cq(Cq& cq) = 0;
  // Sets qp.number, and qp.capacity to what it grants.
  virtual void create_qp(Qp& qp, const DriverData& data) = 0;
  // `qp` is as it was. Unless this throws, the harness then stores the attributes in the mask.
  virtual void modify_qp(Qp& qp, const ib_uverbs_modify_qp& change, const DriverData& data) = 0;
  virtual void destroy_qp(Qp& qp) = 0;

  // An ioctl on one of the driver's own objects. Its attributes follow `call`, unchecked.
  virtual void call_method(ib_uverbs_ioctl_hdr& /*call*/) { throw Refusal{ENOTTY}; }

  // A store that starts at `offset` has just landed. Only trapped pages report this.
  virtual void rang(Memory& page, std::size_t offset) = 0;
  // See Control. A plain page keeps only the last store to each register, so there the model
  // finds its new work here, by its own means.
  virtual void run() = 0;
  virtual void connect(Qp& /*qp*/, Qp& /*peer*/) { violation("this adapter connects by modify"); }
  virtual void inject(std::string_view what, std::uint32_t /*value*/) {
    violation("nothing to inject is called " + std::string(what));
  }
};

// Each model defines this. `chip` is MODEL_CHIP, or empty.
std::unique_ptr<Adapter> make_adapter(std::string_view chip);

}  // namespace verbena::model
