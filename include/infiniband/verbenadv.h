/* Verbena's additions to the verbs API. Link with Verbena's libibverbs.so.1. */
#ifndef INFINIBAND_VERBENADV_H
#define INFINIBAND_VERBENADV_H

#include <infiniband/verbs.h>

#ifdef __cplusplus
extern "C" {
#endif

/*
 * The reason for this thread's last failed verb, or for the last error completion that it polled.
 * Empty if there has been none. The text is valid until the thread's next call of a verb.
 */
const char* verbenadv_last_error(void);

/* For send_ops_flags in ibv_create_qp_ex: the QP will use verbenadv_wr_copy. */
#define VERBENADV_QP_EX_WITH_COPY (1ULL << 48)

/*
 * Builds an IBV_WR_DRIVER1 request: a copy, in order with the rest of the send queue, from the
 * data that the next setter names to the local registered memory at `addr` under `rkey`.
 */
void verbenadv_wr_copy(struct ibv_qp_ex* qp, uint32_t rkey, uint64_t addr);

#ifdef __cplusplus
}
#endif

#endif
