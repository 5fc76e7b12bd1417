// Parts of the verbs ABI that older headers lack. They are enumerators there, which the
// preprocessor cannot see, so they have names of our own.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>

namespace verbena {

inline constexpr unsigned kWrFlush = 14;
inline constexpr unsigned kWrAtomicWrite = 15;
inline constexpr unsigned kWcFlush = 8;
inline constexpr unsigned kWcAtomicWrite = 9;
inline constexpr std::uint64_t kSendOpsFlush = 1U << 11;
inline constexpr std::uint64_t kSendOpsAtomicWrite = 1U << 12;

inline constexpr unsigned kAccessFlushGlobal = 1U << 8;
inline constexpr unsigned kAccessFlushPersistent = 1U << 9;
inline constexpr unsigned kOdpFlush = 1U << 6;
inline constexpr unsigned kOdpAtomicWrite = 1U << 7;

inline constexpr std::uint8_t kFlushGlobal = 1;
inline constexpr std::uint8_t kFlushPersistent = 2;
inline constexpr std::uint8_t kFlushWholeRegion = 1;  // A level; 0 is the range alone.

// IBV_PARENT_DOMAIN_INIT_ATTR_ALLOW_CC_UNPROTECTED_ALLOC: a permission, which need not be used.
inline constexpr std::uint32_t kParentAllowsUnprotected = 1U << 2;

inline constexpr std::uint32_t kInOrderFlags = 3;  // Those of ibv_query_qp_data_in_order.

// The slots of ibv_qp_ex after wr_abort. Callers use them without checking any size.
struct QpExTail {
  void (*wr_atomic_write)(ibv_qp_ex*, std::uint32_t rkey, std::uint64_t address, const void* value);
  void (*wr_flush)(ibv_qp_ex*, std::uint32_t rkey, std::uint64_t address, std::size_t length,
                   std::uint8_t type, std::uint8_t level);
};
inline constexpr std::size_t kQpExTailOffset = offsetof(ibv_qp_ex, wr_abort) + sizeof(void*);

// struct ibv_mr_init_attr, for ibv_reg_mr_ex.
struct RegionInitAttr {
  static constexpr std::uint64_t kIova = 1U << 0;
  static constexpr std::uint64_t kAddress = 1U << 1;
  static constexpr std::uint64_t kBuffer = 1U << 5;

  std::size_t length;
  int access;
  std::uint64_t comp_mask;
  std::uint64_t iova;
  void* address;
  int fd;
  std::uint64_t fd_offset;
  void* dma_handle;
  void* buffer;
};

// Programs store any integer in an enum field, and loading one beyond the enum's range is
// undefined.
template <class Enum>
unsigned raw_value(const Enum& field) {
  static_assert(sizeof(Enum) == sizeof(unsigned));
  unsigned value = 0;
  __builtin_memcpy(&value, &field, sizeof value);
  return value;
}

}  // namespace verbena
