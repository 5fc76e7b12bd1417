// What has no meaning without hardware is refused as unsupported, with a reason.

#include "support/assertions.h"

namespace verbena::test {
namespace {

void expect_unsupported(const void* created, std::string_view verb) {
  EXPECT_EQ(errno, EOPNOTSUPP) << verb;
  EXPECT_EQ(created, nullptr) << verb;
  EXPECT_TRUE(reason_mentions({verb}));
}

TEST(SoftUnsupported, AreRawPacketQps) {
  const Device device;
  const Owned<ibv_cq> cq = device.create_cq(1);
  expect_unsupported(device.try_create_qp(cq.get(), {1, 1, 1, 1, 0}, IBV_QPT_RAW_PACKET),
                     "ibv_create_qp");
}

TEST(SoftUnsupported, AreQpCreationFlags) {
  const Endpoint parts;
  ibv_qp_init_attr_ex init{.send_cq = parts.send_cq(),
                           .recv_cq = parts.receive_cq(),
                           .cap = {1, 1, 1, 1, 0},
                           .qp_type = IBV_QPT_UD,
                           .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_CREATE_FLAGS,
                           .pd = parts.pd(),
                           .create_flags = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB};
  expect_unsupported(ibv_create_qp_ex(parts.device().context(), &init), "ibv_create_qp_ex");
}

TEST(SoftUnsupported, IsFlowSteering) {
  const Endpoint endpoint({.type = IBV_QPT_UD});
  ibv_flow_attr rule{.size = sizeof(rule), .port = kPort};
  expect_unsupported(ibv_create_flow(endpoint.qp(), &rule), "ibv_create_flow");
}

TEST(SoftUnsupported, AreWorkQueues) {
  const Endpoint endpoint;
  ibv_wq_init_attr init{.max_wr = 1, .max_sge = 1, .pd = endpoint.pd(), .cq = endpoint.send_cq()};
  expect_unsupported(ibv_create_wq(endpoint.device().context(), &init), "ibv_create_wq");
}

TEST(SoftUnsupported, IsDmaBuf) {
  const Device device;
  expect_unsupported(ibv_reg_dmabuf_mr(device.pd(), 0, 8, 0, -1, 0), "ibv_reg_dmabuf_mr");
}

TEST(SoftUnsupported, IsImportingObjects) {
  const Device device;
  expect_unsupported(ibv_import_pd(device.context(), device.pd()->handle), "ibv_import_pd");
}

TEST(SoftUnsupported, IsEnhancedConnectionEstablishment) {
  const Endpoint endpoint;
  ibv_ece options{};
  EXPECT_EQ(ibv_query_ece(endpoint.qp(), &options), EOPNOTSUPP);
  EXPECT_TRUE(reason_mentions({"ibv_query_ece"}));
}

}  // namespace
}  // namespace verbena::test
