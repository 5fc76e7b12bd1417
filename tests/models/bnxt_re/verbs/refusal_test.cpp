// What the provider refuses, and why.
#include <rdma/ib_user_verbs.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bnxt_re/verbs/fixture.h"

namespace verbena::model {
namespace {

using Refusals = Bnxt;

TEST_F(Refusals, NothingIsPostedBeforeTheQpIsReady) {
  create_qps({.capacities = kSmall});
  EXPECT_EQ(try_post(request(1, IBV_WR_SEND)), EINVAL);
  EXPECT_THAT(verbenadv_last_error(), HasSubstr("from RTS on"));
  EXPECT_EQ(try_receive(1), EINVAL);
  EXPECT_THAT(verbenadv_last_error(), HasSubstr("from INIT on"));
}

TEST_F(Refusals, TheRequestsBeforeAnUnsupportedOneStillRun) {
  start();
  std::array list{request(1, IBV_WR_RDMA_WRITE), request(2, IBV_WR_LOCAL_INV),
                  request(3, IBV_WR_RDMA_WRITE)};
  list[0].next = &list[1];
  list[1].next = &list[2];
  ibv_send_wr* refused = nullptr;
  EXPECT_EQ(ibv_post_send(qps[0], list.data(), &refused), EOPNOTSUPP);
  EXPECT_EQ(refused, &list[1]);
  EXPECT_THAT(verbenadv_last_error(), HasSubstr("IBV_WR_LOCAL_INV"));
  control().run();
  EXPECT_THAT(sent(), ElementsAre(Done{1, IBV_WC_RDMA_WRITE}));
}

TEST_F(Refusals, AForkedChildCannotRingItsParentsDoorbells) {
  start();
  ibv_send_wr write = request(1, IBV_WR_RDMA_WRITE);
  const pid_t child = fork();
  if (child == 0) {
    ibv_recv_wr receive{};
    ibv_send_wr* bad_send = nullptr;
    ibv_recv_wr* bad_receive = nullptr;
    ibv_wc completion{};
    ibv_qp_init_attr attr{.send_cq = qps[0]->send_cq,
                          .recv_cq = qps[0]->send_cq,
                          .cap = kSmall,
                          .qp_type = IBV_QPT_RC};
    const bool refused = ibv_post_send(qps[0], &write, &bad_send) == EPERM &&
                         ibv_post_recv(qps[0], &receive, &bad_receive) == EPERM &&
                         ibv_poll_cq(attr.send_cq, 1, &completion) < 0 &&
                         ibv_req_notify_cq(attr.send_cq, 0) == EPERM &&
                         ibv_create_qp(qps[0]->pd, &attr) == nullptr && errno == EPERM;
    _exit(refused ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  post(write);
  EXPECT_THAT(sent(), ElementsAre(Done{1, IBV_WC_RDMA_WRITE}));
}

TEST_F(Refusals, ARequestThatNoEntryCanHoldIsRefused) {
  start();
  EXPECT_EQ(try_post(request(1, IBV_WR_ATOMIC_FETCH_AND_ADD), {piece(0, 4), piece(8, 4)}), EINVAL);
  EXPECT_THAT(verbenadv_last_error(), HasSubstr("exactly one"));
  EXPECT_EQ(try_post(request(2, IBV_WR_SEND), {piece(0, 1U << 31), piece(0, 1U << 31)}), EINVAL);
  EXPECT_THAT(verbenadv_last_error(), HasSubstr("4294967296 bytes"));
  ibv_send_wr wr = request(3, IBV_WR_SEND);
  wr.send_flags |= IBV_SEND_INLINE;
  EXPECT_EQ(try_post(wr, {piece(0, 97)}), EINVAL);
}

TEST_F(Refusals, ABatchThatOverfillsTheQueuePostsNothingAndTheNextOneWorks) {
  start({.capacities = kSmall, .send_ops = IBV_QP_EX_WITH_RDMA_WRITE});
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(qps[0]);
  const auto write_in_one_batch = [&](std::uint32_t count) {
    ibv_wr_start(qp);
    for (qp->wr_id = 1; qp->wr_id <= count; ++qp->wr_id) {
      qp->wr_flags = qp->wr_id == count ? IBV_SEND_SIGNALED : 0;
      ibv_wr_rdma_write(qp, region->rkey, address(kTarget + qp->wr_id - 1));
      ibv_wr_set_sge(qp, region->lkey, address(qp->wr_id - 1), 1);
    }
    const int code = ibv_wr_complete(qp);
    control().run();
    return code;
  };
  const std::uint32_t room = granted.max_send_wr;
  EXPECT_EQ(write_in_one_batch(room + 1), ENOMEM);
  EXPECT_EQ(memory[kTarget], 0);
  EXPECT_EQ(write_in_one_batch(room), 0);
  EXPECT_THAT(sent(), ElementsAre(Done{room, IBV_WC_RDMA_WRITE}));
  EXPECT_EQ(bytes({piece(kTarget, room)}), bytes({piece(0, room)}));
}

TEST_F(Refusals, WhatIsNotAdvertisedCannotBeCreated) {
  EXPECT_EQ(limits.max_srq, 0);
  ibv_srq_init_attr srq{.attr = {1, 1, 0}};
  EXPECT_EQ(ibv_create_srq(pd, &srq), nullptr);
  EXPECT_EQ(errno, EOPNOTSUPP);
  EXPECT_EQ(limits.max_mw, 0);
  EXPECT_EQ(ibv_alloc_mw(pd, IBV_MW_TYPE_2), nullptr);
  EXPECT_EQ(errno, EOPNOTSUPP);

  const auto refusal = [&](const LoopOptions& options) -> std::string {
    EXPECT_ANY_THROW(create_qps(options));
    return verbenadv_last_error();
  };
  EXPECT_THAT(refusal({.type = IBV_QPT_UC, .capacities = kSmall}), HasSubstr("RC and UD"));
  EXPECT_THAT(refusal({.capacities = {1, 1, 1, 1, 97}}), HasSubstr("the limit is 96"));
  EXPECT_THAT(refusal({.capacities = kSmall, .send_ops = IBV_QP_EX_WITH_BIND_MW}),
              HasSubstr("IBV_WR_BIND_MW"));
}

TEST(Opening, AnAdapterWithoutAtomicsRefusesThem) {
  control().inject("atomics", 0);
  Loop loop;
  control().inject("atomics", 1);
  loop.create_qps({.capacities = {1, 1, 1, 1, 0}});
  loop.connect();
  ibv_sge result = loop.piece(0, 8);
  ibv_send_wr wr{.sg_list = &result, .num_sge = 1, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD};
  ibv_send_wr* refused = nullptr;
  EXPECT_EQ(ibv_post_send(loop.qps[0], &wr, &refused), EOPNOTSUPP);
}

TEST(Opening, AnAdapterThatInsistsOnVariableEntriesIsRefused) {
  control().inject("variable_entries", 1);
  EXPECT_ANY_THROW(Loop{});
  EXPECT_THAT(verbenadv_last_error(), HasSubstr("variable-size"));
  control().inject("variable_entries", 0);
}

// The model ends the process if the CQ has no doorbell page yet.
TEST_F(Bnxt, ACqMayComeBeforeAnyDomain) {
  ibv_context* fresh = must(ibv_open_device(context->device), "ibv_open_device");
  ibv_cq* cq = must(ibv_create_cq(fresh, limits.max_cqe, nullptr, nullptr, 0), "ibv_create_cq");
  EXPECT_EQ(cq->cqe, limits.max_cqe);
  EXPECT_EQ(ibv_req_notify_cq(cq, 0), 0);
  EXPECT_EQ(ibv_close_device(fresh), 0);
}

// So every other test shows that the provider's rings are as large as the driver takes them to be.
TEST_F(Bnxt, TheModelPinsNoRingThatOutrunsItsMapping) {
  constexpr std::size_t kPage = 4096;
  constexpr std::uint32_t kEntriesInPage = kPage / 32;
  void* page = mmap(nullptr, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ASSERT_NE(page, MAP_FAILED);
  const auto create_cq = [&](std::uint32_t cqe) {
    std::array<std::uint32_t, 2> response{};
    const struct {
      ib_uverbs_cmd_hdr header;
      void* response;
      std::uint64_t user_handle;
      std::uint32_t cqe, vector;
      std::int32_t channel, reserved;
      void* ring;
    } command{{IB_USER_VERBS_CMD_CREATE_CQ, 12, 2}, &response, 0, cqe, 0, -1, 0, page};
    return write(context->cmd_fd, &command, sizeof command) == sizeof command ? 0 : errno;
  };
  EXPECT_EQ(create_cq(kEntriesInPage - 1), 0);
  EXPECT_EQ(create_cq(kEntriesInPage), EFAULT);
  munmap(page, kPage);
}

TEST_F(Bnxt, TheFirmwareVersionHasFourParts) { EXPECT_STREQ(limits.fw_ver, "225.2.3.4"); }

}  // namespace
}  // namespace verbena::model
