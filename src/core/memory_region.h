// Memory regions, memory windows, device memory and buffers.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <span>

#include "core/descriptor.h"
#include "core/domains.h"
#include "core/newer_abi.h"

namespace verbena {

class DeviceMemory : public ibv_dm, public Object {
 public:
  DeviceMemory(Context& owner, std::size_t size);

  [[nodiscard]] std::size_t size() const { return size_; }
  // The bytes at `offset`, for a copy that adapters would allow.
  Result<std::byte*> range(std::uint64_t offset, std::size_t length);
  virtual std::byte* bytes() = 0;

 private:
  std::size_t size_;
};

struct RegionRequest {
  void* address = nullptr;
  std::size_t length = 0;
  std::uint64_t iova = 0;
  unsigned access = 0;                    // Without the optional flags, except relaxed ordering.
  DeviceMemory* device_memory = nullptr;  // If set, `address` lies within it.
  bool null = false;                      // Reads as zeros and swallows writes.
};

class MemoryRegion : public ibv_mr, public Object {
 public:
  MemoryRegion(ProtectionDomain& domain, const RegionRequest& request);

  [[nodiscard]] const RegionRequest& request() const { return request_; }
  Result<void> reregister(int flags, ibv_pd* new_pd, void* address, std::size_t size, int access);

 protected:
  void set_keys(std::uint32_t local, std::uint32_t remote);
  // Gives the region a new domain, range and rights. After a failure it must be as it was.
  virtual Result<void> replace(ProtectionDomain& domain, const RegionRequest& request);

 private:
  RegionRequest request_;
};

class MemoryWindow : public ibv_mw, public Object {
 public:
  MemoryWindow(ProtectionDomain& domain, ibv_mw_type window_type);
};

// Memory from ibv_alloc_buf. Its address is the opaque ibv_buf of newer headers.
class Buffer : public Object {
 public:
  Buffer(ProtectionDomain& domain, Mapping mapping, std::size_t size);

  [[nodiscard]] std::byte* data() const { return mapping_.as<std::byte>(); }
  Result<void> check_holds(const ProtectionDomain& domain, const void* address,
                           std::size_t length) const;

 private:
  ProtectionDomain& domain_;
  Mapping mapping_;
  std::size_t size_;
};

inline MemoryRegion& object_of(ibv_mr* mr) { return static_cast<MemoryRegion&>(*mr); }
inline MemoryWindow& object_of(ibv_mw* mw) { return static_cast<MemoryWindow&>(*mw); }
inline DeviceMemory& object_of(ibv_dm* dm) { return static_cast<DeviceMemory&>(*dm); }
inline Buffer& object_of(Buffer* buffer) { return *buffer; }

Result<MemoryRegion*> register_memory(ProtectionDomain& domain, RegionRequest request);
Result<MemoryRegion*> register_memory(ProtectionDomain& domain, const RegionInitAttr& attr);
Result<MemoryRegion*> register_null_memory(ProtectionDomain& domain);
Result<MemoryRegion*> register_device_memory(ProtectionDomain& domain, ibv_dm* dm,
                                             std::uint64_t offset, std::size_t length,
                                             unsigned access);
Result<void> advise_memory(ProtectionDomain& domain, unsigned advice, std::uint32_t flags,
                           const ibv_sge* ranges, std::uint32_t count);
Result<MemoryWindow*> create_memory_window(ProtectionDomain& domain, unsigned type);
Result<DeviceMemory*> allocate_device_memory(Context& context, const ibv_alloc_dm_attr& attr);
Result<Buffer*> allocate_buffer(ProtectionDomain& domain, std::size_t size);

}  // namespace verbena
