#include "core/domains.h"

#include <fcntl.h>

#include <cstdlib>
#include <cstring>

#include "core/arguments.h"
#include "core/cpu.h"
#include "core/profile_checks.h"

namespace verbena {
namespace {

class ParentDomain final : public ProtectionDomain {
 public:
  ParentDomain(Context& owner, const ibv_parent_domain_init_attr& attr) : ProtectionDomain(owner) {
    // Callers built with older headers pass a shorter structure.
    attr_ = {.pd = attr.pd, .td = attr.td, .comp_mask = attr.comp_mask};
    if ((attr.comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS) != 0) {
      attr_.alloc = attr.alloc;
      attr_.free = attr.free;
    }
    if ((attr.comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT) != 0) {
      attr_.pd_context = attr.pd_context;
    }
    handle = attr.pd->handle;
    use(object_of(attr.pd));
    if (attr.td != nullptr) use(object_of(attr.td));
  }

  ProtectionDomain& protection() override { return object_of(attr_.pd).protection(); }
  [[nodiscard]] const ibv_parent_domain_init_attr* allocator() const override {
    return attr_.alloc != nullptr ? &attr_ : nullptr;
  }

 private:
  ibv_parent_domain_init_attr attr_{};
};

}  // namespace

ProtectionDomain::ProtectionDomain(Context& owner)
    : ibv_pd{&owner.context, 0}, Object(owner, Kind::kProtectionDomain) {
  handle = number();
}

Result<QueueMemory> QueueMemory::allocate(ProtectionDomain* domain, Kind kind, std::size_t size) {
  QueueMemory memory;
  if (size == 0) return memory;
  memory.kind_ = kind;
  if (const auto* allocator = domain != nullptr ? domain->allocator() : nullptr) {
    void* lent = allocator->alloc(domain, allocator->pd_context, size, kCacheLine,
                                  static_cast<std::uint64_t>(kind));
    if (lent == nullptr) {
      return fail(ENOMEM, "the parent domain's allocator refused {} bytes", size);
    }
    if (lent != IBV_ALLOCATOR_USE_DEFAULT) {  // NOLINT(performance-no-int-to-ptr)
      memory.allocation_ = lent;
      memory.lender_ = domain;
      if (reinterpret_cast<std::uintptr_t>(lent) % alignof(std::uint64_t) != 0) {
        return fail(EINVAL, "the parent domain's allocator gave {}, which is not aligned to {}",
                    static_cast<const void*>(lent), kCacheLine);
      }
      memory.data_ = static_cast<std::byte*>(std::memset(lent, 0, size));
      return memory;
    }
  }
  // calloc leaves the pages of a large queue untouched until they are used.
  std::size_t space = size + kCacheLine - alignof(std::max_align_t);
  void* start = memory.allocation_ = std::calloc(1, space);  // NOLINT(*-no-malloc)
  if (start == nullptr) return fail(ENOMEM, "no memory for a queue of {} bytes", size);
  memory.data_ = static_cast<std::byte*>(std::align(kCacheLine, size, start, space));
  return memory;
}

QueueMemory::~QueueMemory() {
  if (lender_ == nullptr) {
    std::free(allocation_);  // NOLINT(*-no-malloc)
    return;
  }
  const ibv_parent_domain_init_attr* allocator = lender_->allocator();
  allocator->free(lender_, allocator->pd_context, allocation_, static_cast<std::uint64_t>(kind_));
}

Result<ProtectionDomain*> create_protection_domain(Context& context) {
  VERBENA_TRY(
      context.check_budget(Kind::kProtectionDomain, context.limits().max_pd, Figure::kMaxPd));
  return context.adopt(context.make_protection_domain());
}

Result<ProtectionDomain*> create_parent_domain(Context& context,
                                               const ibv_parent_domain_init_attr& attr) {
  VERBENA_TRY(check_known_bits(attr.comp_mask,
                               IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS |
                                   IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT |
                                   kParentAllowsUnprotected,
                               "comp_mask"));
  VERBENA_TRY(check_handle(context, attr.pd, "pd"));
  if (attr.td != nullptr) VERBENA_TRY(check_handle(context, attr.td, "td"));
  if ((attr.comp_mask & IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS) != 0 &&
      (attr.alloc == nullptr || attr.free == nullptr)) {
    return fail(EINVAL, "IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS needs both alloc and free");
  }
  return context.adopt<ProtectionDomain>(std::make_unique<ParentDomain>(context, attr));
}

Result<ThreadDomain*> create_thread_domain(Context& context, const ibv_td_init_attr& attr) {
  VERBENA_TRY(check_known_bits(attr.comp_mask, 0, "comp_mask"));
  return context.adopt<ThreadDomain>(std::make_unique<ThreadDomain>(context));
}

Result<XrcDomain*> open_xrc_domain(Context& context, const ibv_xrcd_init_attr& attr) {
  constexpr std::uint32_t kBoth = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS;
  VERBENA_TRY(check_known_bits(attr.comp_mask, kBoth, "comp_mask", EOPNOTSUPP));
  if (attr.comp_mask != kBoth) {
    return fail(EINVAL, "comp_mask needs IBV_XRCD_INIT_ATTR_FD and IBV_XRCD_INIT_ATTR_OFLAGS");
  }
  if (attr.fd == -1 && (attr.oflags & O_CREAT) == 0) {
    return fail(EINVAL, "with fd -1 there is no domain to find, so oflags needs O_CREAT");
  }
  VERBENA_TRY(check_profile_has(context, Figure::kXrc, "XRC"));
  return context.adopt(context.make_xrc_domain(attr.fd, attr.oflags));
}

}  // namespace verbena
