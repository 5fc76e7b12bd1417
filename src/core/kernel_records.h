// Attributes and path records, between the kernel's layout and the program's.
#pragma once

#include <infiniband/sa.h>
#include <infiniband/verbs.h>
#include <rdma/ib_user_sa.h>
#include <rdma/ib_user_verbs.h>

namespace verbena {

void copy_record(ibv_ah_attr& to, const ib_uverbs_ah_attr& from);
// Leaves qp_state and rate_limit alone: the caller sets the state that it is moving to.
void copy_record(ibv_qp_attr& to, const ib_uverbs_qp_attr& from);
void copy_record(ibv_sa_path_rec& to, const ib_user_path_rec& from);
void copy_record(ib_user_path_rec& to, const ibv_sa_path_rec& from);

}  // namespace verbena
