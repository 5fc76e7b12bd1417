// The one table of send opcodes: where each is valid, what it puts on the wire, how it completes.
#pragma once

#include <infiniband/verbenadv.h>

#include <array>
#include <cstdint>

#include "core/newer_abi.h"
#include "wire/packet.h"

namespace verbena {

// A set of QP types.
using TypeSet = std::uint16_t;
constexpr TypeSet type_bit(ibv_qp_type type) {
  return static_cast<TypeSet>(type <= IBV_QPT_XRC_RECV ? 1U << type : 0);
}
inline constexpr TypeSet kReliableSenders = type_bit(IBV_QPT_RC) | type_bit(IBV_QPT_XRC_SEND);
inline constexpr TypeSet kConnectedSenders = kReliableSenders | type_bit(IBV_QPT_UC);
inline constexpr TypeSet kAllSenders = kConnectedSenders | type_bit(IBV_QPT_UD);

// What a request's scatter list is for.
enum class DataUse : std::uint8_t { kNoData, kGather, kScatter };

struct Opcode {
  const char* name = nullptr;        // Null for a value that names no opcode.
  const char* short_name = nullptr;  // What ibv_wr_opcode_str returns.
  TypeSet valid_on = 0;
  wire::Operation operation = wire::Operation::kNone;  // kNone: it never leaves the device.
  std::uint8_t wire_flags = 0;                         // On the message's last packet.
  DataUse data = DataUse::kNoData;
  std::uint8_t exact_length = 0;  // 0 if any length will do.
  unsigned completion = 0;
  std::uint64_t send_ops_flag = 0;
};

inline constexpr auto kOpcodes = [] {
  using enum wire::Operation;
  using enum DataUse;
  constexpr std::uint8_t kImm = wire::kImmediate;
  std::array<Opcode, 16> table{};
  // clang-format off
  table[IBV_WR_RDMA_WRITE] = {"IBV_WR_RDMA_WRITE", "rdma-write",
      kConnectedSenders, kWrite, 0, kGather, 0, IBV_WC_RDMA_WRITE, IBV_QP_EX_WITH_RDMA_WRITE};
  table[IBV_WR_RDMA_WRITE_WITH_IMM] = {"IBV_WR_RDMA_WRITE_WITH_IMM", "rdma-write-with-imm",
      kConnectedSenders, kWrite, kImm, kGather, 0, IBV_WC_RDMA_WRITE,
      IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM};
  table[IBV_WR_SEND] = {"IBV_WR_SEND", "send",
      kAllSenders, kSend, 0, kGather, 0, IBV_WC_SEND, IBV_QP_EX_WITH_SEND};
  table[IBV_WR_SEND_WITH_IMM] = {"IBV_WR_SEND_WITH_IMM", "send-with-imm",
      kAllSenders, kSend, kImm, kGather, 0, IBV_WC_SEND, IBV_QP_EX_WITH_SEND_WITH_IMM};
  table[IBV_WR_RDMA_READ] = {"IBV_WR_RDMA_READ", "rdma-read",
      kReliableSenders, kRead, 0, kScatter, 0, IBV_WC_RDMA_READ, IBV_QP_EX_WITH_RDMA_READ};
  table[IBV_WR_ATOMIC_CMP_AND_SWP] = {"IBV_WR_ATOMIC_CMP_AND_SWP", "atomic-cmp-and-swp",
      kReliableSenders, kCompareSwap, 0, kScatter, 8, IBV_WC_COMP_SWAP,
      IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP};
  table[IBV_WR_ATOMIC_FETCH_AND_ADD] = {"IBV_WR_ATOMIC_FETCH_AND_ADD", "atomic-fetch-and-add",
      kReliableSenders, kFetchAdd, 0, kScatter, 8, IBV_WC_FETCH_ADD,
      IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD};
  table[IBV_WR_LOCAL_INV] = {"IBV_WR_LOCAL_INV", "local-inv",
      kConnectedSenders, kNone, 0, kNoData, 0, IBV_WC_LOCAL_INV,
      IBV_QP_EX_WITH_LOCAL_INV};
  table[IBV_WR_BIND_MW] = {"IBV_WR_BIND_MW", "bind-mw",
      kConnectedSenders, kNone, 0, kNoData, 0, IBV_WC_BIND_MW,
      IBV_QP_EX_WITH_BIND_MW};
  table[IBV_WR_SEND_WITH_INV] = {"IBV_WR_SEND_WITH_INV", "send-with-inv",
      kConnectedSenders, kSend, wire::kInvalidate, kGather, 0, IBV_WC_SEND,
      IBV_QP_EX_WITH_SEND_WITH_INV};
  table[IBV_WR_TSO] = {"IBV_WR_TSO", "tso",
      0, kNone, 0, kGather, 0, IBV_WC_TSO, IBV_QP_EX_WITH_TSO};
  table[IBV_WR_DRIVER1] = {"IBV_WR_DRIVER1", "driver1",
      kAllSenders, kNone, 0, kGather, 0, IBV_WC_DRIVER1,
      VERBENADV_QP_EX_WITH_COPY};
  table[kWrFlush] = {"IBV_WR_FLUSH", "flush",
      kReliableSenders, kFlush, 0, kNoData, 0, kWcFlush, kSendOpsFlush};
  table[kWrAtomicWrite] = {"IBV_WR_ATOMIC_WRITE", "atomic-write",
      kReliableSenders, kAtomicWrite, 0, kGather, 8, kWcAtomicWrite, kSendOpsAtomicWrite};
  // clang-format on
  return table;
}();

constexpr const Opcode* find_opcode(unsigned value) {
  return value < kOpcodes.size() && kOpcodes[value].name != nullptr ? &kOpcodes[value] : nullptr;
}

}  // namespace verbena
