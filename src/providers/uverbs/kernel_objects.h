// The kernel's part of the objects that a provider may add to but need not.
#pragma once

#include "core/address_handle.h"
#include "core/domains.h"
#include "providers/uverbs/kernel_context.h"

namespace verbena::uverbs {

// One of core's objects that stands for one of the kernel's.
template <class Base>
class InKernel : public Base {
 public:
  template <class... Arguments>
  explicit InKernel(Handle kernel_handle, Arguments&&... arguments)
      : Base(std::forward<Arguments>(arguments)...), kernel_handle_(std::move(kernel_handle)) {
    // The kernel's rdma_cm and other libraries name objects by this field.
    if constexpr (requires { this->qp_base; }) {
      this->qp_base.handle = kernel_handle_.number();
    } else {
      this->handle = kernel_handle_.number();
    }
    kernel_handle_.route_events_to(*this);
  }

  [[nodiscard]] const Handle& kernel_handle() const { return kernel_handle_; }
  [[nodiscard]] const Node& node() const {
    return static_cast<const KernelContext&>(this->owner()).node();
  }
  // A provider that has cleaning up to do overrides it and calls it first.
  Result<void> retire() override { return kernel_handle_.destroy(); }

 private:
  Handle kernel_handle_;
};

// KernelProtectionDomain(handle, context). A QP's or an AH's `pd` may be a parent domain, so a
// provider finds its own class through ProtectionDomain::protection().
using KernelProtectionDomain = InKernel<ProtectionDomain>;
// KernelAddressHandle(handle, domain).
using KernelAddressHandle = InKernel<AddressHandle>;

}  // namespace verbena::uverbs
