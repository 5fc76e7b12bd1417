// Domains, regions, windows, device memory and buffers.
#include "abi/boundary.h"
#include "abi/slots.h"
#include "abi/undeclared.h"
#include "providers/devices.h"

namespace verbena {
namespace {

ibv_mr* register_range(const char* verb, ibv_pd* pd, const RegionRequest& request) {
  return creation_boundary<ibv_mr>(verb, pd, Kind::kMemoryRegion, [&](ProtectionDomain& domain) {
    return register_memory(domain, request);
  });
}

ibv_pd* alloc_parent_domain_slot(ibv_context* context, ibv_parent_domain_init_attr* attr) {
  return creation_boundary<ibv_pd>("ibv_alloc_parent_domain", context, Kind::kProtectionDomain,
                                   [&](Context& owner) -> Result<ProtectionDomain*> {
                                     VERBENA_NEED(attr);
                                     return create_parent_domain(owner, *attr);
                                   });
}

ibv_td* alloc_td_slot(ibv_context* context, ibv_td_init_attr* init_attr) {
  return creation_boundary<ibv_td>("ibv_alloc_td", context, Kind::kThreadDomain,
                                   [&](Context& owner) -> Result<ThreadDomain*> {
                                     VERBENA_NEED(init_attr);
                                     return create_thread_domain(owner, *init_attr);
                                   });
}

ibv_xrcd* open_xrcd_slot(ibv_context* context, ibv_xrcd_init_attr* xrcd_init_attr) {
  return creation_boundary<ibv_xrcd>("ibv_open_xrcd", context, Kind::kXrcDomain,
                                     [&](Context& owner) -> Result<XrcDomain*> {
                                       VERBENA_NEED(xrcd_init_attr);
                                       return open_xrc_domain(owner, *xrcd_init_attr);
                                     });
}

ibv_mr* alloc_null_mr_slot(ibv_pd* pd) {
  return creation_boundary<ibv_mr>("ibv_alloc_null_mr", pd, Kind::kMemoryRegion,
                                   register_null_memory);
}

int advise_mr_slot(ibv_pd* pd, ibv_advise_mr_advice advice, std::uint32_t flags, ibv_sge* sg_list,
                   std::uint32_t num_sge) {
  return errno_boundary("ibv_advise_mr", pd, [&](ProtectionDomain& domain) {
    return advise_memory(domain, raw_value(advice), flags, sg_list, num_sge);
  });
}

ibv_mw* alloc_mw_slot(ibv_pd* pd, ibv_mw_type type) {
  return creation_boundary<ibv_mw>(
      "ibv_alloc_mw", pd, Kind::kMemoryWindow,
      [&](ProtectionDomain& domain) { return create_memory_window(domain, raw_value(type)); });
}

ibv_dm* alloc_dm_slot(ibv_context* context, ibv_alloc_dm_attr* attr) {
  return creation_boundary<ibv_dm>("ibv_alloc_dm", context, Kind::kDeviceMemory,
                                   [&](Context& owner) -> Result<ibv_dm*> {
                                     VERBENA_NEED(attr);
                                     return with_slots(allocate_device_memory(owner, *attr));
                                   });
}

ibv_mr* reg_dm_mr_slot(ibv_pd* pd, ibv_dm* dm, std::uint64_t offset, std::size_t length,
                       unsigned access) {
  return creation_boundary<ibv_mr>(
      "ibv_reg_dm_mr", pd, Kind::kMemoryRegion, [&](ProtectionDomain& domain) {
        return register_device_memory(domain, dm, offset, length, access);
      });
}

int memcpy_to_dm_slot(ibv_dm* dm, std::uint64_t offset, const void* host_addr, std::size_t length) {
  return errno_boundary("ibv_memcpy_to_dm", dm, [&](DeviceMemory& memory) -> Result<void> {
    VERBENA_NEED(host_addr);
    return memory.range(offset, length).map([&](void* to) { std::memcpy(to, host_addr, length); });
  });
}

int memcpy_from_dm_slot(void* host_addr, ibv_dm* dm, std::uint64_t offset, std::size_t length) {
  return errno_boundary("ibv_memcpy_from_dm", dm, [&](DeviceMemory& memory) -> Result<void> {
    VERBENA_NEED(host_addr);
    return memory.range(offset, length).map([&](const void* from) {
      std::memcpy(host_addr, from, length);
    });
  });
}

}  // namespace

void fill_memory_slots(verbs_context& slots) {
  slots.alloc_parent_domain = alloc_parent_domain_slot;
  slots.alloc_td = alloc_td_slot;
  slots.dealloc_td = [](ibv_td* td) { return destruction_boundary("ibv_dealloc_td", td); };
  slots.open_xrcd = open_xrcd_slot;
  slots.close_xrcd = [](ibv_xrcd* xrcd) { return destruction_boundary("ibv_close_xrcd", xrcd); };
  slots.alloc_null_mr = alloc_null_mr_slot;
  slots.advise_mr = advise_mr_slot;
  slots.alloc_dm = alloc_dm_slot;
  slots.free_dm = [](ibv_dm* dm) { return destruction_boundary("ibv_free_dm", dm); };
  slots.reg_dm_mr = reg_dm_mr_slot;
  ibv_context_ops& ops = slots.context.ops;
  ops.alloc_mw = alloc_mw_slot;
  ops.dealloc_mw = [](ibv_mw* mw) { return destruction_boundary("ibv_dealloc_mw", mw); };
}

ibv_dm* with_slots(DeviceMemory& memory) {
  memory.memcpy_to_dm = memcpy_to_dm_slot;
  memory.memcpy_from_dm = memcpy_from_dm_slot;
  return &memory;
}

VERBENA_EXPORT ibv_pd* ibv_alloc_pd(ibv_context* context) {
  return creation_boundary<ibv_pd>(__func__, context, Kind::kProtectionDomain,
                                   create_protection_domain);
}

VERBENA_EXPORT int ibv_dealloc_pd(ibv_pd* pd) { return destruction_boundary(__func__, pd); }

// The header's macros pick any of these three, so reasons use the name that the program wrote.
VERBENA_EXPORT ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, std::size_t length,
                                        std::uint64_t iova, unsigned access) {
  const bool plain = iova == reinterpret_cast<std::uintptr_t>(addr);
  return register_range(plain ? "ibv_reg_mr" : "ibv_reg_mr_iova", pd, {addr, length, iova, access});
}

VERBENA_EXPORT ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* addr, std::size_t length,
                                       std::uint64_t iova, int access) {
  return register_range(__func__, pd, {addr, length, iova, static_cast<unsigned>(access)});
}

VERBENA_EXPORT ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, std::size_t length, int access) {
  const auto iova = reinterpret_cast<std::uintptr_t>(addr);
  return register_range(__func__, pd, {addr, length, iova, static_cast<unsigned>(access)});
}

VERBENA_EXPORT ibv_mr* ibv_reg_mr_ex(ibv_pd* pd, ibv_mr_init_attr* mr_init_attr) {
  return creation_boundary<ibv_mr>(
      __func__, pd, Kind::kMemoryRegion, [&](ProtectionDomain& domain) -> Result<MemoryRegion*> {
        VERBENA_NEED(mr_init_attr);
        return register_memory(domain, *reinterpret_cast<const RegionInitAttr*>(mr_init_attr));
      });
}

VERBENA_EXPORT int ibv_rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* addr, std::size_t length,
                                int access) {
  const int code = errno_boundary(__func__, mr, [&](MemoryRegion& region) {
    return region.reregister(flags, pd, addr, length, access);
  });
  if (code == 0) return 0;
  return code == EINVAL ? IBV_REREG_MR_ERR_INPUT : IBV_REREG_MR_ERR_CMD;
}

VERBENA_EXPORT int ibv_dereg_mr(ibv_mr* mr) { return destruction_boundary(__func__, mr); }

VERBENA_EXPORT void* ibv_alloc_buf(ibv_pd* pd, std::size_t size, ibv_buf** buf) {
  return creation_boundary<void>(__func__, pd, Kind::kBuffer,
                                 [&](ProtectionDomain& domain) -> Result<void*> {
                                   VERBENA_NEED(buf);
                                   Result<Buffer*> made = allocate_buffer(domain, size);
                                   if (!made) return pass_on(made);
                                   *buf = reinterpret_cast<ibv_buf*>(*made);
                                   return (*made)->data();
                                 });
}

VERBENA_EXPORT void ibv_free_buf(ibv_buf* buf) {
  destruction_boundary(__func__, reinterpret_cast<Buffer*>(buf));
}

VERBENA_EXPORT ibv_mr* ibv_reg_buf_mr(ibv_pd* pd, ibv_buf* buf, void* addr, std::size_t length,
                                      int access) {
  const RegionInitAttr attr{.length = length,
                            .access = access,
                            .comp_mask = RegionInitAttr::kBuffer | RegionInitAttr::kAddress,
                            .address = addr,
                            .buffer = buf};
  return creation_boundary<ibv_mr>(
      __func__, pd, Kind::kMemoryRegion,
      [&](ProtectionDomain& domain) { return register_memory(domain, attr); });
}

// A fork needs no preparation where nothing is pinned, or where the kernel copies what is.
VERBENA_EXPORT int ibv_fork_init() { return errno_boundary(__func__, check_fork_safety); }
VERBENA_EXPORT ibv_fork_status ibv_is_fork_initialized() {
  return errno_boundary(__func__, check_fork_safety) == 0 ? IBV_FORK_UNNEEDED : IBV_FORK_DISABLED;
}
VERBENA_EXPORT int ibv_dontfork_range(void* /*base*/, std::size_t /*size*/) { return 0; }
VERBENA_EXPORT int ibv_dofork_range(void* /*base*/, std::size_t /*size*/) { return 0; }

}  // namespace verbena
