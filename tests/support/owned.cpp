#include "support/owned.h"

#include <gtest/gtest.h>
#include <infiniband/verbenadv.h>
#include <sys/mman.h>
#include <unistd.h>

namespace verbena::test {
namespace {

void expect_destroyed(int code) { EXPECT_EQ(code, 0) << verbenadv_last_error(); }

}  // namespace

void Destroy::operator()(ibv_ah* ah) const { expect_destroyed(ibv_destroy_ah(ah)); }
void Destroy::operator()(ibv_comp_channel* channel) const {
  expect_destroyed(ibv_destroy_comp_channel(channel));
}
void Destroy::operator()(ibv_context* context) const {
  expect_destroyed(ibv_close_device(context));
}
void Destroy::operator()(ibv_cq* cq) const { expect_destroyed(ibv_destroy_cq(cq)); }
void Destroy::operator()(ibv_cq_ex* cq) const { (*this)(ibv_cq_ex_to_cq(cq)); }
void Destroy::operator()(ibv_dm* dm) const { expect_destroyed(ibv_free_dm(dm)); }
void Destroy::operator()(ibv_mr* mr) const { expect_destroyed(ibv_dereg_mr(mr)); }
void Destroy::operator()(ibv_mw* mw) const { expect_destroyed(ibv_dealloc_mw(mw)); }
void Destroy::operator()(ibv_pd* pd) const { expect_destroyed(ibv_dealloc_pd(pd)); }
void Destroy::operator()(ibv_qp* qp) const { expect_destroyed(ibv_destroy_qp(qp)); }
void Destroy::operator()(ibv_srq* srq) const { expect_destroyed(ibv_destroy_srq(srq)); }
void Destroy::operator()(ibv_td* td) const { expect_destroyed(ibv_dealloc_td(td)); }
void Destroy::operator()(ibv_xrcd* xrcd) const { expect_destroyed(ibv_close_xrcd(xrcd)); }

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

Descriptor anonymous_file() {
  return Descriptor(require_system(memfd_create("test-file", MFD_CLOEXEC), "memfd_create"));
}

}  // namespace verbena::test
