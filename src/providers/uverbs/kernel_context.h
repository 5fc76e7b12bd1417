// The kernel's part of an open device. A provider derives from this and adds its queues:
//
//   Made<CompletionQueue> make_completion_queue(const ibv_cq_init_attr_ex& attr) override {
//     driver_create_cq_resp response{};
//     Result<CreatedCq> created = create_cq(attr, receiving(response));
//     if (!created) return pass_on(created);
//     Result<Mapping> ring = node().map(response.offset, response.size, PROT_READ | PROT_WRITE);
//     if (!ring) return pass_on(ring);
//     return std::make_unique<DriverCq>(*this, attr, std::move(*created), std::move(*ring));
//   }
#pragma once

#include <cstdint>

#include "core/context.h"
#include "providers/uverbs/events.h"
#include "providers/uverbs/handle.h"
#include "providers/uverbs/kernel_device.h"
#include "providers/uverbs/node.h"

namespace verbena::uverbs {

struct CreatedCq {
  Handle handle;
  std::uint32_t entries;
};

struct CreatedQp {
  Handle handle;
  std::uint32_t qp_number;
};

class KernelContext : public Context {
 public:
  explicit KernelContext(KernelDevice& device) : Context(device) {}

  // Opens the node and sends GET_CONTEXT. A provider's open() calls it first. limits() is empty
  // until that open() returns, but read_attributes() works.
  Result<void> connect(Payload payload = {});

  [[nodiscard]] const Node& node() const { return node_; }
  EventRouter& events() { return events_; }
  // How many forks lie between this process and the one that opened the device.
  [[nodiscard]] std::uint32_t generation() const { return generation_; }

  // Each makes an object in the kernel, for the constructor of its class in kernel_objects.h or
  // kernel_queues.h. Those with an extended command try it first. A changeable `attr` is left with
  // the capacities that the kernel granted.
  Result<Handle> create_pd(Payload payload = {});
  Result<Handle> create_ah(ProtectionDomain& domain, const ibv_ah_attr& attr, Payload payload = {});
  Result<CreatedCq> create_cq(const ibv_cq_init_attr_ex& attr, Payload payload = {});
  Result<Handle> create_srq(ibv_srq_init_attr_ex& attr, Payload payload = {});
  Result<CreatedQp> create_qp(ibv_qp_init_attr_ex& attr, Payload payload = {});
  // Not an override, since only some providers can post a bind.
  Made<MemoryWindow> create_window(ProtectionDomain& domain, ibv_mw_type type);

  // Leaves out what no kernel provider offers (XRC, device memory, timestamps, raw packets, tag
  // matching). A provider overrides it to clear more, such as max_srq or max_mw.
  Result<ibv_device_attr_ex> read_attributes() override;
  Result<ibv_port_attr> read_port(std::uint8_t port) override;
  Result<ibv_gid_entry> read_gid(std::uint8_t port, std::uint32_t index) override;
  Result<__be16> read_pkey(std::uint8_t port, std::uint32_t index) override;
  Result<ibv_async_event> next_async_event() override;
  Made<ProtectionDomain> make_protection_domain() override;
  Made<MemoryRegion> make_memory_region(ProtectionDomain& domain,
                                        const RegionRequest& request) override;
  Made<CompletionChannel> make_completion_channel() override;
  void after_fork() override { ++generation_; }

 protected:
  // ibv_device_attr::fw_ver. The default reads the three 16-bit numbers that most drivers give.
  [[nodiscard]] virtual std::string firmware_text(std::uint64_t version) const;

 private:
  Node node_;
  Descriptor async_events_;
  EventRouter events_;
  std::uint32_t generation_ = 0;
};

}  // namespace verbena::uverbs
