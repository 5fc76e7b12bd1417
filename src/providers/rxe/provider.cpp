#include "providers/rxe/provider.h"

#include <rdma/ib_user_ioctl_verbs.h>

#include "core/memory_region.h"
#include "providers/rxe/queues.h"

namespace verbena::rxe {
namespace {

class RxeContext final : public uverbs::KernelContext {
 public:
  using KernelContext::KernelContext;

  Made<CompletionQueue> make_completion_queue(const ibv_cq_init_attr_ex& attr) override {
    return make_cq(*this, attr);
  }
  Made<QueuePair> make_queue_pair(ibv_qp_init_attr_ex& attr) override {
    return make_qp(*this, attr);
  }
  Made<SharedReceiveQueue> make_shared_receive_queue(ibv_srq_init_attr_ex& attr) override {
    return make_srq(*this, attr);
  }
  Made<MemoryWindow> make_memory_window(ProtectionDomain& domain, ibv_mw_type type) override {
    return create_window(domain, type);
  }

  Made<AddressHandle> make_address_handle(ProtectionDomain& domain,
                                          const ibv_ah_attr& attr) override {
    rxe_create_ah_resp response{};
    Result<uverbs::Handle> created = create_ah(domain, attr, uverbs::receiving(response));
    if (!created) return pass_on(created);
    if (response.ah_num == 0) return lacks("numbered address handles, which came with Linux 5.16");
    return std::make_unique<RxeAddressHandle>(std::move(*created), domain, response.ah_num);
  }
};

Made<Context> open_rxe(uverbs::KernelDevice& device) {
  auto context = std::make_unique<RxeContext>(device);
  VERBENA_TRY(context->connect());
  return context;
}

}  // namespace

// Version 2 changed only the layouts of 32-bit programs.
constinit const uverbs::Provider kProvider{.name = "rxe",
                                           .driver_id = RDMA_DRIVER_RXE,
                                           .name_prefix = "rxe",
                                           .oldest_abi = sizeof(void*) == 8 ? 1 : 2,
                                           .newest_abi = 2,
                                           .open = open_rxe};

}  // namespace verbena::rxe
