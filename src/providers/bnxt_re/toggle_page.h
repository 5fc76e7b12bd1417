// On P7 an arming doorbell must repeat two bits of the CQ's last notification, which the kernel
// keeps in a page. Only a method of the driver's own, an ioctl, gives that page.
#pragma once

#include <cstdint>
#include <optional>

#include "core/descriptor.h"
#include "providers/uverbs/kernel_context.h"

namespace verbena::bnxt_re {

class TogglePage {
 public:
  explicit TogglePage(const uverbs::KernelContext& context) : context_(context) {}
  ~TogglePage();
  TogglePage(const TogglePage&) = delete;
  TogglePage& operator=(const TogglePage&) = delete;

  Result<void> map(std::uint32_t cq_id);
  // 0 on the chips that have no such page.
  [[nodiscard]] std::uint32_t bits() const { return word_ != nullptr ? *word_ : 0; }

 private:
  const uverbs::KernelContext& context_;
  std::optional<std::uint64_t> handle_;
  std::uint32_t generation_ = 0;
  Mapping page_;
  const volatile std::uint32_t* word_ = nullptr;
};

}  // namespace verbena::bnxt_re
