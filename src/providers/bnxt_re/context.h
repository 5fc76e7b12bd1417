// An open Broadcom adapter.
#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "core/spin_lock.h"
#include "providers/bnxt_re/doorbell.h"
#include "providers/bnxt_re/format.h"
#include "providers/uverbs/kernel_objects.h"

namespace verbena::bnxt_re {

class BnxtQp;

// A completion names its QP by a tag that we chose. It is a place in this table and not an
// address, so that a garbled one is an error instead of a wild pointer.
class QpDirectory {
 public:
  static constexpr std::uint64_t kNoTag = 0;

  Result<void> allocate(std::uint32_t max_qp);
  Result<std::uint64_t> reserve();
  void enter(std::uint64_t tag, BnxtQp& qp) { places_[tag - 1].qp.store(&qp); }
  void release(std::uint64_t tag);
  [[nodiscard]] BnxtQp* find(std::uint64_t tag) const {
    return tag - 1 < places_.size() ? places_[tag - 1].qp.load(std::memory_order_acquire) : nullptr;
  }

 private:
  struct Place {
    std::atomic<BnxtQp*> qp;
    std::atomic<bool> taken;
  };

  Mapping memory_;
  std::span<Place> places_;
  std::atomic<std::uint32_t> next_{0};
};

class BnxtAh final : public uverbs::KernelAddressHandle {
 public:
  BnxtAh(uverbs::Handle created, ProtectionDomain& domain, std::uint32_t id)
      : InKernel(std::move(created), domain), id_(id) {}
  [[nodiscard]] std::uint32_t id() const { return id_; }

 private:
  std::uint32_t id_;
};

class BnxtContext final : public uverbs::KernelContext {
 public:
  using KernelContext::KernelContext;
  static Made<Context> open_adapter(uverbs::KernelDevice& device);

  // The chips before P5.
  [[nodiscard]] bool is_first_generation() const { return is_first_generation_; }
  [[nodiscard]] TableFormat table_format() const { return table_format_; }
  [[nodiscard]] std::uint32_t max_cq_entries() const { return max_cq_entries_; }
  [[nodiscard]] Doorbell doorbell(std::uint32_t queue_id) const {
    return {doorbell_page_.as<void>(), queue_id};
  }
  QpDirectory& directory() { return directory_; }

  Result<ibv_device_attr_ex> read_attributes() override;
  Result<ibv_async_event> next_async_event() override;
  Made<ProtectionDomain> make_protection_domain() override;
  Made<CompletionQueue> make_completion_queue(const ibv_cq_init_attr_ex& attr) override;
  Made<QueuePair> make_queue_pair(ibv_qp_init_attr_ex& attr) override;
  Made<AddressHandle> make_address_handle(ProtectionDomain& domain,
                                          const ibv_ah_attr& attr) override;
  void after_fork() override;

 protected:
  [[nodiscard]] std::string firmware_text(std::uint64_t version) const override;

 private:
  Result<void> start();
  Result<void> map_pages(std::size_t page_size);

  bool is_first_generation_ = true;
  TableFormat table_format_ = TableFormat::kPsn;
  std::uint32_t max_cq_entries_ = 0;
  Mapping doorbell_page_;
  Mapping shared_page_;  // The kernel leaves the id of the newest address handle here.
  SpinLock shared_page_lock_;
  QpDirectory directory_;
};

}  // namespace verbena::bnxt_re
