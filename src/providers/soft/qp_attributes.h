// Applying ibv_modify_qp's attributes, which works alike for a QP and for an XRC target.
#pragma once

#include <infiniband/verbs.h>

#include "core/context.h"
#include "transport/host.h"

namespace verbena::soft {

// Makes every check of a modification from `state`. Returns the mask of what to apply.
Result<int> check_modification(Context& context, ibv_qp_type type, ibv_qp_state state,
                               const ibv_qp_attr& attr, int mask);

// Stores the masked attributes that the transport uses; all but the state and the PSNs.
void store_attributes(transport::Connection& connection, const ibv_qp_attr& attr, int mask);
// The reverse, with the state.
ibv_qp_attr load_attributes(const transport::Connection& connection);

}  // namespace verbena::soft
