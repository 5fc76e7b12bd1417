// Regions, windows and device memory: each is an entry in the node's key table.
#include "core/auditor.h"
#include "core/memory_region.h"
#include "core/profile_checks.h"
#include "core/user_memory.h"
#include "providers/soft/limits.h"
#include "providers/soft/soft_context.h"

namespace verbena::soft {
namespace {

Result<transport::Grant> grant_for(ProtectionDomain& domain, const RegionRequest& request) {
  // Adapters refuse an empty region when they pin its pages, and device memory has none to pin.
  if (request.length == 0 && request.device_memory == nullptr) {
    return fail(EINVAL, "length is 0, which adapters refuse");
  }
  const bool on_demand = (request.access & IBV_ACCESS_ON_DEMAND) != 0;
  const MemoryMode mode = request.null                        ? MemoryMode::kNull
                          : on_demand || auditor() != nullptr ? MemoryMode::kGuarded
                                                              : MemoryMode::kDirect;
  if (!request.null && !on_demand) {
    VERBENA_TRY(check_mapped(request.address, request.length,
                             (request.access & IBV_ACCESS_LOCAL_WRITE) != 0));
  }
  return transport::Grant{&domain.protection(), request.iova,
                          request.length,       reinterpret_cast<std::uintptr_t>(request.address),
                          request.access,       mode};
}

Result<void> retire_key(const Object& holder, std::uint32_t key) {
  Node& node = context_of(holder).node();
  return node.revoke(key).map([&] { node.keys().recycle(key); });
}

class SoftRegion final : public MemoryRegion {
 public:
  using MemoryRegion::MemoryRegion;

  Result<void> enter(const transport::Grant& grant) {
    return context_of(*this).node().keys().add_region(grant).map(
        [&](std::uint32_t key) { set_keys(key, key); });
  }
  Result<void> retire() override { return retire_key(*this, number()); }

 private:
  Result<void> replace(ProtectionDomain& domain, const RegionRequest& changed) override {
    Node& node = context_of(*this).node();
    Result<transport::Grant> grant = grant_for(domain, changed);
    if (!grant) return pass_on(grant);
    return node.revoke(number()).map([&] { node.keys().restore(number(), *grant); });
  }
};

class SoftWindow final : public MemoryWindow {
 public:
  using MemoryWindow::MemoryWindow;

  Result<void> enter() {
    return context_of(*this)
        .node()
        .keys()
        .add_window(&object_of(pd).protection(), type)
        .map([&](std::uint32_t key) {
          rkey = key;
          set_number(key);
        });
  }
  Result<void> retire() override { return retire_key(*this, number()); }
};

class SoftDeviceMemory final : public DeviceMemory {
 public:
  SoftDeviceMemory(SoftContext& owner, std::size_t length, Mapping mapping)
      : DeviceMemory(owner, length),
        in_use_(owner.soft_device().device_memory_in_use()),
        mapping_(std::move(mapping)) {
    fits_ = in_use_.fetch_add(length) + length <= owner.attributes().max_dm_size;
  }
  ~SoftDeviceMemory() override { in_use_ -= size(); }
  SoftDeviceMemory(const SoftDeviceMemory&) = delete;
  SoftDeviceMemory& operator=(const SoftDeviceMemory&) = delete;

  [[nodiscard]] bool fits() const { return fits_; }
  std::byte* bytes() override { return mapping_.as<std::byte>(); }

 private:
  std::atomic<std::size_t>& in_use_;
  Mapping mapping_;
  bool fits_;
};

}  // namespace

Made<MemoryRegion> SoftContext::make_memory_region(ProtectionDomain& domain,
                                                   const RegionRequest& request) {
  Result<transport::Grant> grant = grant_for(domain, request);
  if (!grant) return pass_on(grant);
  auto region = std::make_unique<SoftRegion>(domain, request);
  VERBENA_TRY(region->enter(*grant));
  return region;
}

Made<MemoryWindow> SoftContext::make_memory_window(ProtectionDomain& domain, ibv_mw_type type) {
  auto window = std::make_unique<SoftWindow>(domain, type);
  VERBENA_TRY(window->enter());
  return window;
}

Made<DeviceMemory> SoftContext::make_device_memory(const ibv_alloc_dm_attr& attr) {
  constexpr std::uint32_t kPageShift = 12;
  if (attr.log_align_req > kPageShift) {
    return fail(EINVAL, "log_align_req is {}, but the limit is {}", attr.log_align_req, kPageShift);
  }
  Result<Mapping> mapping = Mapping::anonymous(attr.length);
  if (!mapping) return pass_on(mapping);
  auto memory = std::make_unique<SoftDeviceMemory>(*this, attr.length, std::move(*mapping));
  if (!memory->fits()) {
    const std::uint64_t most = attributes().max_dm_size;
    return fail(ENOMEM, "{} more bytes would exceed max_dm_size, {}{}; free some first",
                attr.length, most, limit_origin(profile(), Figure::kMaxDmSize, most));
  }
  return memory;
}

Result<void> SoftContext::prefetch(ProtectionDomain& domain, ibv_advise_mr_advice advice,
                                   std::span<const ibv_sge> ranges) {
  const bool writes = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
  for (const ibv_sge& range : ranges) {
    const transport::Access access{range.lkey, 0, &domain.protection(), range.addr, range.length};
    Result<transport::Grant> grant = node_->keys().region_grant(access);
    if (!grant) return fail(EFAULT, "{}", grant.error().reason);
    if ((grant->access & IBV_ACCESS_ON_DEMAND) == 0) {
      return fail(EINVAL, "lkey {:#x} was registered without IBV_ACCESS_ON_DEMAND", range.lkey);
    }
    if (writes && (grant->access & IBV_ACCESS_LOCAL_WRITE) == 0) {
      return fail(EPERM, "lkey {:#x} does not grant IBV_ACCESS_LOCAL_WRITE", range.lkey);
    }
    if (advice == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT) continue;
    VERBENA_TRY(populate(grant->bytes_at(range.addr), range.length, writes));
  }
  return {};
}

}  // namespace verbena::soft
