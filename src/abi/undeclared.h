// Exported functions that only newer headers declare, and that a slot also points to.
#pragma once

#include <infiniband/verbs.h>

#include "abi/boundary.h"

// These macros choose among the functions that we define.
#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

// NOLINTBEGIN(readability-identifier-naming,readability-redundant-declaration)
struct ibv_buf;
struct ibv_dmah;
struct ibv_dmah_init_attr;
struct ibv_mr_init_attr;
struct ibv_comp_cntr;
struct ibv_comp_cntr_caps;
struct ibv_comp_cntr_init_attr;
struct ibv_qp_attach_comp_cntr_attr;

VERBENA_EXPORT ibv_mr* ibv_reg_mr_ex(ibv_pd* pd, ibv_mr_init_attr* mr_init_attr);
VERBENA_EXPORT void* ibv_alloc_buf(ibv_pd* pd, size_t size, ibv_buf** buf);
VERBENA_EXPORT void ibv_free_buf(ibv_buf* buf);
VERBENA_EXPORT int ibv_dm_export_dmabuf_fd(ibv_dm* dm);
VERBENA_EXPORT ibv_dmah* ibv_alloc_dmah(ibv_context* context, ibv_dmah_init_attr* attr);
VERBENA_EXPORT int ibv_dealloc_dmah(ibv_dmah* dmah);
// NOLINTEND(readability-identifier-naming,readability-redundant-declaration)
