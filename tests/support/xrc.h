// The receiving objects of XRC.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

#include "support/owned.h"

namespace verbena::test {

Owned<ibv_srq> create_xrc_srq(ibv_pd* pd, ibv_xrcd* xrcd, ibv_cq* cq);
std::uint32_t srq_number(ibv_srq* srq);

// Returns what ibv_open_qp returned, for own() or refusal().
ibv_qp* try_open_qp(ibv_xrcd* xrcd, std::uint32_t qp_num);

}  // namespace verbena::test
