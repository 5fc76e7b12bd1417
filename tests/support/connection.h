// The attributes that bring a QP from RESET to RTS.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "support/buffer.h"

namespace verbena::test {

inline constexpr std::uint32_t kFirstPsn = 0x123456;
inline constexpr std::uint8_t kRnrRetryForever = 7;

// What a peer needs to know of an endpoint. It is plain data, and can go to another process.
struct Address {
  ibv_ah_attr path{};
  std::uint32_t qp_num = 0;
  std::uint32_t srq_num = 0;
  std::uint32_t psn = kFirstPsn;
  Remote memory;
};

struct Connection {
  ibv_mtu mtu = IBV_MTU_1024;
  unsigned access = kRemoteAccess;
  std::uint32_t psn = kFirstPsn;
  std::uint8_t timeout = 18;  // About a second.
  std::uint8_t retry_count = 7;
  std::uint8_t rnr_retry = kRnrRetryForever;
  std::uint8_t min_rnr_timer = 10;  // 0.32 ms.
  std::uint8_t max_rd_atomic = 4;
  std::uint8_t max_dest_rd_atomic = 4;
};

// For tests that wait for the retries to run out: two tries of a millisecond each.
inline constexpr Connection kImpatient{.timeout = 8, .retry_count = 1};

struct Transition {
  ibv_qp_attr attributes;
  int mask;
};

// The step of the usual sequence that ends in `state`, with exactly the attributes it requires.
Transition transition_to(ibv_qp_state state, ibv_qp_type type, const Address& peer = {},
                         const Connection& connection = {});

int try_modify(ibv_qp* qp, Transition transition);

// Takes a QP in RESET through the usual sequence as far as `state`.
void bring_up(ibv_qp* qp, const Address& peer, const Connection& connection = {},
              ibv_qp_state state = IBV_QPS_RTS);

ibv_qp_attr query(ibv_qp* qp);

}  // namespace verbena::test
