// The kernel's numbers for opcodes and flags. Most equal the verbs' own, which hides those that do
// not: IBV_WR_DRIVER1 would be a read that invalidates, and a received invalidation a good
// checksum.
#pragma once

#include <rdma/ib_user_verbs.h>

#include <array>
#include <optional>

#include "core/opcodes.h"

namespace verbena::rxe {

struct KernelOpcode {
  std::uint32_t value = 0;
  TypeSet valid_on = 0;  // Empty for an opcode that has no translation.
};

// By ibv_wr_opcode.
inline constexpr auto kKernelOpcodes = [] {
  constexpr TypeSet kRc = type_bit(IBV_QPT_RC);
  constexpr TypeSet kConnected = kRc | type_bit(IBV_QPT_UC);
  constexpr TypeSet kAny = kConnected | type_bit(IBV_QPT_UD);
  std::array<KernelOpcode, kOpcodes.size()> table{};
  table[IBV_WR_RDMA_WRITE] = {IB_UVERBS_WR_RDMA_WRITE, kConnected};
  table[IBV_WR_RDMA_WRITE_WITH_IMM] = {IB_UVERBS_WR_RDMA_WRITE_WITH_IMM, kConnected};
  table[IBV_WR_SEND] = {IB_UVERBS_WR_SEND, kAny};
  table[IBV_WR_SEND_WITH_IMM] = {IB_UVERBS_WR_SEND_WITH_IMM, kAny};
  table[IBV_WR_RDMA_READ] = {IB_UVERBS_WR_RDMA_READ, kRc};
  table[IBV_WR_ATOMIC_CMP_AND_SWP] = {IB_UVERBS_WR_ATOMIC_CMP_AND_SWP, kRc};
  table[IBV_WR_ATOMIC_FETCH_AND_ADD] = {IB_UVERBS_WR_ATOMIC_FETCH_AND_ADD, kRc};
  table[IBV_WR_LOCAL_INV] = {IB_UVERBS_WR_LOCAL_INV, kRc};
  table[IBV_WR_BIND_MW] = {IB_UVERBS_WR_BIND_MW, kConnected};
  table[IBV_WR_SEND_WITH_INV] = {IB_UVERBS_WR_SEND_WITH_INV, kRc};
  return table;
}();

constexpr std::uint64_t send_ops_of(ibv_qp_type type) {
  std::uint64_t flags = 0;
  for (std::size_t code = 0; code < kOpcodes.size(); ++code) {
    if ((kKernelOpcodes[code].valid_on & type_bit(type)) != 0)
      flags |= kOpcodes[code].send_ops_flag;
  }
  return flags;
}

// No header for programs has the kernel's receive opcodes or its flags; they are in ib_verbs.h.
constexpr std::optional<ibv_wc_opcode> completion_opcode(std::uint32_t kernel) {
  // clang-format off
  switch (kernel) {
    case IB_UVERBS_WC_SEND:       return IBV_WC_SEND;
    case IB_UVERBS_WC_RDMA_WRITE: return IBV_WC_RDMA_WRITE;
    case IB_UVERBS_WC_RDMA_READ:  return IBV_WC_RDMA_READ;
    case IB_UVERBS_WC_COMP_SWAP:  return IBV_WC_COMP_SWAP;
    case IB_UVERBS_WC_FETCH_ADD:  return IBV_WC_FETCH_ADD;
    case IB_UVERBS_WC_BIND_MW:    return IBV_WC_BIND_MW;
    case IB_UVERBS_WC_LOCAL_INV:  return IBV_WC_LOCAL_INV;
    case 128:                     return IBV_WC_RECV;
    case 129:                     return IBV_WC_RECV_RDMA_WITH_IMM;
    default:                      return std::nullopt;
  }
  // clang-format on
}

struct Flag {
  unsigned verbs;
  unsigned kernel;
};

inline constexpr auto kCompletionFlags = std::to_array<Flag>(
    {{IBV_WC_GRH, 1}, {IBV_WC_WITH_IMM, 2}, {IBV_WC_WITH_INV, 4}, {IBV_WC_IP_CSUM_OK, 8}});
inline constexpr auto kSendFlags = std::to_array<Flag>(
    {{IBV_SEND_FENCE, 1}, {IBV_SEND_SIGNALED, 2}, {IBV_SEND_SOLICITED, 4}, {IBV_SEND_INLINE, 8}});

constexpr unsigned completion_flags(unsigned kernel) {
  unsigned verbs = 0;
  for (const Flag& flag : kCompletionFlags) verbs |= (kernel & flag.kernel) != 0 ? flag.verbs : 0;
  return verbs;
}

constexpr unsigned kernel_send_flags(unsigned verbs) {
  unsigned kernel = 0;
  for (const Flag& flag : kSendFlags) kernel |= (verbs & flag.verbs) != 0 ? flag.kernel : 0;
  return kernel;
}

}  // namespace verbena::rxe
