// Domains, regions, windows, channels and address handles.
#include "providers/uverbs/kernel_objects.h"

#include <algorithm>

#include "core/completion_queue.h"
#include "core/memory_region.h"

namespace verbena::uverbs {
namespace {

class KernelRegion final : public InKernel<MemoryRegion> {
 public:
  KernelRegion(Handle created, ProtectionDomain& domain, const RegionRequest& request,
               const ib_uverbs_reg_mr_resp& keys)
      : InKernel(std::move(created), domain, request) {
    set_keys(keys.lkey, keys.rkey);
  }

 private:
  Result<void> replace(ProtectionDomain& domain, const RegionRequest& changed) override {
    VERBENA_TRY(kernel_handle().check_ours());
    // Some drivers can change the domain or the rights but not the range, so name only what
    // differs.
    const RegionRequest& present = request();
    std::uint32_t flags = IBV_REREG_MR_CHANGE_ACCESS;
    if (domain.handle != pd->handle) flags |= IBV_REREG_MR_CHANGE_PD;
    if (changed.address != present.address || changed.length != present.length ||
        changed.iova != present.iova) {
      flags |= IBV_REREG_MR_CHANGE_TRANSLATION;
    }
    ib_uverbs_rereg_mr_resp keys{};
    VERBENA_TRY(node().call(kReregMr,
                            {.mr_handle = kernel_handle().number(),
                             .flags = flags,
                             .start = reinterpret_cast<std::uintptr_t>(changed.address),
                             .length = changed.length,
                             .hca_va = changed.iova,
                             .pd_handle = domain.handle,
                             .access_flags = changed.access},
                            keys));
    set_keys(keys.lkey, keys.rkey);
    return {};
  }
};

class KernelChannel final : public CompletionChannel {
 public:
  KernelChannel(KernelContext& owner, Descriptor descriptor)
      : CompletionChannel(owner, descriptor.get()), descriptor_(std::move(descriptor)) {}

  Result<CompletionQueue*> next_event() override {
    return static_cast<KernelContext&>(owner()).events().next_completion_event(descriptor_.get());
  }

 private:
  Descriptor descriptor_;
};

}  // namespace

Result<Handle> KernelContext::create_pd(Payload payload) {
  ib_uverbs_alloc_pd_resp response{};
  VERBENA_TRY(node_.call(kAllocPd, {}, response, payload));
  return Handle(*this, Kind::kProtectionDomain, response.pd_handle);
}

Made<ProtectionDomain> KernelContext::make_protection_domain() {
  Result<Handle> created = create_pd();
  if (!created) return pass_on(created);
  return std::make_unique<KernelProtectionDomain>(std::move(*created), *this);
}

Made<MemoryRegion> KernelContext::make_memory_region(ProtectionDomain& domain,
                                                     const RegionRequest& request) {
  if (request.null) return lacks("null memory regions");
  if ((request.access & (kAccessFlushGlobal | kAccessFlushPersistent)) != 0) {
    return lacks("flushable regions");
  }
  ib_uverbs_reg_mr_resp response{};
  VERBENA_TRY(node_.call(kRegMr,
                         {.start = reinterpret_cast<std::uintptr_t>(request.address),
                          .length = request.length,
                          .hca_va = request.iova,
                          .pd_handle = domain.handle,
                          .access_flags = request.access},
                         response));
  return std::make_unique<KernelRegion>(Handle(*this, Kind::kMemoryRegion, response.mr_handle),
                                        domain, request, response);
}

Made<MemoryWindow> KernelContext::create_window(ProtectionDomain& domain, ibv_mw_type type) {
  ib_uverbs_alloc_mw_resp response{};
  VERBENA_TRY(node_.call(kAllocMw,
                         {.pd_handle = domain.handle, .mw_type = static_cast<std::uint8_t>(type)},
                         response));
  auto window = std::make_unique<InKernel<MemoryWindow>>(
      Handle(*this, Kind::kMemoryWindow, response.mw_handle), domain, type);
  window->rkey = response.rkey;
  return window;
}

Made<CompletionChannel> KernelContext::make_completion_channel() {
  ib_uverbs_create_comp_channel_resp response{};
  VERBENA_TRY(node_.call(kCreateChannel, {}, response));
  Result<Descriptor> descriptor =
      Descriptor::adopt(static_cast<int>(response.fd), "keep the channel's descriptor");
  if (!descriptor) return pass_on(descriptor);
  return std::make_unique<KernelChannel>(*this, std::move(*descriptor));
}

Result<Handle> KernelContext::create_ah(ProtectionDomain& domain, const ibv_ah_attr& attr,
                                        Payload payload) {
  ib_uverbs_create_ah request{.pd_handle = domain.handle};
  request.attr = {.grh = {.flow_label = attr.grh.flow_label,
                          .sgid_index = attr.grh.sgid_index,
                          .hop_limit = attr.grh.hop_limit,
                          .traffic_class = attr.grh.traffic_class},
                  .dlid = attr.dlid,
                  .sl = attr.sl,
                  .src_path_bits = attr.src_path_bits,
                  .static_rate = attr.static_rate,
                  .is_global = attr.is_global,
                  .port_num = attr.port_num};
  std::ranges::copy(attr.grh.dgid.raw, request.attr.grh.dgid);
  ib_uverbs_create_ah_resp response{};
  VERBENA_TRY(node_.call(kCreateAh, request, response, payload));
  return Handle(*this, Kind::kAddressHandle, response.ah_handle);
}

}  // namespace verbena::uverbs
