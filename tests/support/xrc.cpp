#include "support/xrc.h"

namespace verbena::test {

Owned<ibv_srq> create_xrc_srq(ibv_pd* pd, ibv_xrcd* xrcd, ibv_cq* cq) {
  ibv_srq_init_attr_ex init{.attr = {.max_wr = 64, .max_sge = 4},
                            .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD |
                                         IBV_SRQ_INIT_ATTR_XRCD | IBV_SRQ_INIT_ATTR_CQ,
                            .srq_type = IBV_SRQT_XRC,
                            .pd = pd,
                            .xrcd = xrcd,
                            .cq = cq};
  return own(ibv_create_srq_ex(pd->context, &init));
}

std::uint32_t srq_number(ibv_srq* srq) {
  std::uint32_t number = 0;
  require_success(ibv_get_srq_num(srq, &number), "ibv_get_srq_num");
  return number;
}

ibv_qp* try_open_qp(ibv_xrcd* xrcd, std::uint32_t qp_num) {
  ibv_qp_open_attr wanted{
      .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
      .qp_num = qp_num,
      .xrcd = xrcd,
      .qp_type = IBV_QPT_XRC_RECV};
  return ibv_open_qp(xrcd->context, &wanted);
}

}  // namespace verbena::test
