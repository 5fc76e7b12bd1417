// Protection, parent, thread and XRC domains.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <utility>

#include "core/context.h"
#include "core/object.h"

namespace verbena {

class ProtectionDomain : public ibv_pd, public Object {
 public:
  explicit ProtectionDomain(Context& owner);

  // The domain that decides what may touch what: a parent domain only dresses another.
  virtual ProtectionDomain& protection() { return *this; }
  // The program's allocator for queues, if it gave one.
  [[nodiscard]] virtual const ibv_parent_domain_init_attr* allocator() const { return nullptr; }
};

// A promise that one thread uses some queues. Uncontended locks are cheap, so nothing relies on it.
class ThreadDomain : public ibv_td, public Object {
 public:
  explicit ThreadDomain(Context& owner)
      : ibv_td{&owner.context}, Object(owner, Kind::kThreadDomain) {}
};

class XrcDomain : public ibv_xrcd, public Object {
 public:
  explicit XrcDomain(Context& owner) : ibv_xrcd{&owner.context}, Object(owner, Kind::kXrcDomain) {}
};

// Zeroed memory for a queue, aligned to a cache line, from a parent domain's allocator if it has
// one.
class QueueMemory {
 public:
  QueueMemory() = default;
  QueueMemory(QueueMemory&& other) noexcept { *this = std::move(other); }
  QueueMemory& operator=(QueueMemory&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(allocation_, other.allocation_);
    std::swap(lender_, other.lender_);
    std::swap(kind_, other.kind_);
    return *this;
  }
  ~QueueMemory();

  // `domain` may be null. The allocator is told `kind` as its resource type.
  static Result<QueueMemory> allocate(ProtectionDomain* domain, Kind kind, std::size_t size);

  [[nodiscard]] std::byte* data() const { return data_; }

 private:
  std::byte* data_ = nullptr;
  void* allocation_ = nullptr;
  ProtectionDomain* lender_ = nullptr;  // Null if the memory is from the heap.
  Kind kind_ = Kind::kNone;
};

inline ProtectionDomain& object_of(ibv_pd* pd) { return static_cast<ProtectionDomain&>(*pd); }
inline ThreadDomain& object_of(ibv_td* td) { return static_cast<ThreadDomain&>(*td); }
inline XrcDomain& object_of(ibv_xrcd* xrcd) { return static_cast<XrcDomain&>(*xrcd); }

Result<ProtectionDomain*> create_protection_domain(Context& context);
Result<ProtectionDomain*> create_parent_domain(Context& context,
                                               const ibv_parent_domain_init_attr& attr);
Result<ThreadDomain*> create_thread_domain(Context& context, const ibv_td_init_attr& attr);
Result<XrcDomain*> open_xrc_domain(Context& context, const ibv_xrcd_init_attr& attr);

}  // namespace verbena
