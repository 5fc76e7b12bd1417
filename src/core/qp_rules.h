// InfiniBand's rules for a queue pair's states. iWARP has its own, so a provider opts in.
#pragma once

#include <infiniband/verbs.h>

#include "core/context.h"

namespace verbena {

// Checks a transition from `from`, and which attributes come with it. Returns the mask without the
// attributes that an XRC QP's half ignores.
Result<int> check_transition(ibv_qp_type type, ibv_qp_state from, const ibv_qp_attr& attr,
                             int mask);

// Checks the values of the attributes in `mask` against the specification and the device.
Result<void> check_attribute_values(Context& context, const ibv_qp_attr& attr, int mask);

[[gnu::cold]] Failure refuse_send_in(ibv_qp_state state);
[[gnu::cold]] Failure refuse_receive_in_reset();

inline bool accepts_sends(ibv_qp_state state) { return state >= IBV_QPS_RTS; }

}  // namespace verbena
