#include "providers/cxgb4/provider.h"

#include <rdma/cxgb4-abi.h>
#include <rdma/ib_user_ioctl_verbs.h>

#include "providers/cxgb4/completion_queue.h"

namespace verbena::cxgb4 {
namespace {

// Function 4 of each card is the one that does RDMA.
constexpr uverbs::PciIds kPciIds[] = {{0x1425, 0x5400, 0x54ff}, {0x1425, 0x6400, 0x64ff}};

class ChelsioContext final : public uverbs::KernelContext {
 public:
  using KernelContext::KernelContext;

  Result<ibv_device_attr_ex> read_attributes() override {
    Result<ibv_device_attr_ex> attributes = KernelContext::read_attributes();
    if (!attributes) return attributes;
    ibv_device_attr& limits = attributes->orig_attr;
    limits.max_srq = limits.max_srq_wr = limits.max_srq_sge = limits.max_mw = 0;
    // The second promises local invalidation, which only the kernel's own QPs can post.
    constexpr unsigned kLacking = IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_MGT_EXTENSIONS;
    limits.device_cap_flags &= ~kLacking;
    attributes->device_cap_flags_ex &= ~std::uint64_t{kLacking};
    return attributes;
  }

  Made<ProtectionDomain> make_protection_domain() override {
    c4iw_alloc_pd_resp response{};  // Of no use to us, but the driver insists on writing it.
    Result<uverbs::Handle> created = create_pd(uverbs::receiving(response));
    if (!created) return pass_on(created);
    return std::make_unique<uverbs::KernelProtectionDomain>(std::move(*created), *this);
  }
  Made<CompletionQueue> make_completion_queue(const ibv_cq_init_attr_ex& attr) override {
    return Cq::make(*this, attr);
  }
  Made<QueuePair> make_queue_pair(ibv_qp_init_attr_ex& attr) override {
    return Qp::make(*this, attr);
  }

 private:
  [[nodiscard]] std::string firmware_text(std::uint64_t version) const override {
    return text("{}.{}.{}.{}", version >> 24 & 0xff, version >> 16 & 0xff, version >> 8 & 0xff,
                version & 0xff);
  }
};

Made<Context> open_chelsio(uverbs::KernelDevice& device) {
  auto context = std::make_unique<ChelsioContext>(device);
  // Without room for this the driver takes us for an old library. The status page that it names
  // stays unmapped: only a T4 ever turns its doorbells off.
  c4iw_alloc_ucontext_resp response{};
  VERBENA_TRY(context->connect(uverbs::receiving(response)));
  Result<ibv_device_attr_ex> attributes = context->read_attributes();
  if (!attributes) return pass_on(attributes);
  const std::uint32_t generation = attributes->orig_attr.vendor_part_id >> 12;
  if (generation != 5 && generation != 6) {
    return fail(EOPNOTSUPP, "this is a Chelsio T{}, and only T5 and T6 are supported", generation);
  }
  return context;
}

}  // namespace

constinit const uverbs::Provider kProvider{.name = "cxgb4",
                                           .driver_id = RDMA_DRIVER_CXGB4,
                                           .pci_ids = kPciIds,
                                           .oldest_abi = C4IW_UVERBS_ABI_VERSION,
                                           .newest_abi = C4IW_UVERBS_ABI_VERSION,
                                           .open = open_chelsio};

}  // namespace verbena::cxgb4
