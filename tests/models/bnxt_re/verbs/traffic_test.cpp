// Data really moves, and rings wrap.
#include <cstring>
#include <sstream>
#include <thread>

#include "bnxt_re/verbs/fixture.h"

namespace verbena::model {
namespace {

using Traffic = Bnxt;

TEST_F(Traffic, ASendGathersAndItsReceiveScatters) {
  start();
  const std::vector from{piece(9, 1),    piece(500, 3000), piece(40, 7),
                         piece(4000, 2), piece(5000, 90),  piece(7000, 900)};
  const std::vector to{piece(kTarget + 5000, 100), piece(kTarget, 3900)};
  receive(7, to);
  post(request(1, IBV_WR_SEND), from);
  EXPECT_THAT(sent(), ElementsAre(Done{1, IBV_WC_SEND}));
  EXPECT_THAT(received(), ElementsAre(Done{7, IBV_WC_RECV}));
  EXPECT_EQ(last.byte_len, 4000);
  EXPECT_EQ(last.qp_num, qps[1]->qp_num);
  EXPECT_EQ(bytes(to), bytes(from));
}

TEST_F(Traffic, InlineDataIsPackedAndCopiedAtThePost) {
  start();
  std::vector from{piece(3, 5), ibv_sge{}, piece(100, 60), piece(300, 31)};
  const std::vector expected = bytes({from[0], from[2], from[3]});
  for (ibv_sge& part : from) part.lkey = 0;
  ibv_send_wr wr = request(1, IBV_WR_SEND);
  wr.send_flags |= IBV_SEND_INLINE;
  post(wr, from);
  std::ranges::fill(memory, 0);
  receive(2, {piece(kTarget, 96)});
  EXPECT_THAT(received(), ElementsAre(Done{2, IBV_WC_RECV}));
  EXPECT_EQ(bytes({piece(kTarget, 96)}), expected);
}

TEST_F(Traffic, AWriteWithImmediateLandsAndTakesAnEmptyReceive) {
  start();
  receive(2);
  ibv_send_wr wr = request(1, IBV_WR_RDMA_WRITE_WITH_IMM);
  wr.imm_data = 0x01020304;
  post(wr, {piece(0, 2500)});
  EXPECT_THAT(sent(), ElementsAre(Done{1, IBV_WC_RDMA_WRITE}));
  EXPECT_THAT(received(), ElementsAre(Done{2, IBV_WC_RECV_RDMA_WITH_IMM}));
  EXPECT_EQ(last.wc_flags, IBV_WC_WITH_IMM);
  EXPECT_EQ(last.imm_data, 0x01020304);
  EXPECT_EQ(bytes({piece(kTarget, 2500)}), bytes({piece(0, 2500)}));
}

TEST_F(Traffic, AReadScattersEvenWithTheInlineFlag) {
  start();
  ibv_send_wr wr = request(1, IBV_WR_RDMA_READ);
  wr.wr.rdma.remote_addr = address(10);
  wr.send_flags |= IBV_SEND_INLINE;
  const std::vector to{piece(kTarget + 100, 30), piece(kTarget, 20)};
  post(wr, to);
  EXPECT_THAT(sent(), ElementsAre(Done{1, IBV_WC_RDMA_READ}));
  EXPECT_EQ(last.byte_len, 50);
  EXPECT_EQ(bytes(to), bytes({piece(10, 50)}));
}

TEST_F(Traffic, AtomicsReturnTheOldValueAndLeaveTheNew) {
  start();
  const auto atomic = [&](ibv_wr_opcode opcode, std::uint64_t compare_add, std::uint64_t swap) {
    ibv_send_wr wr = request(1, opcode);
    wr.wr.atomic.compare_add = compare_add;
    wr.wr.atomic.swap = swap;
    post(wr, {piece(0, 8)});
    std::uint64_t old = 0;
    std::memcpy(&old, memory.data(), sizeof old);
    return old;
  };
  EXPECT_EQ(atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 40, 999), 0);
  EXPECT_EQ(atomic(IBV_WR_ATOMIC_CMP_AND_SWP, 41, 5), 40);
  EXPECT_EQ(atomic(IBV_WR_ATOMIC_CMP_AND_SWP, 40, 6), 40);
  EXPECT_EQ(atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 0, 0), 6);
  EXPECT_THAT(sent(), ElementsAre(Done{1, IBV_WC_FETCH_ADD}, Done{1, IBV_WC_COMP_SWAP},
                                  Done{1, IBV_WC_COMP_SWAP}, Done{1, IBV_WC_FETCH_ADD}));
}

TEST_F(Traffic, ASendWithInvalidateTellsTheReceiverTheKeyAndEndsIt) {
  start();
  const std::uint32_t key = must(ibv_reg_mr(pd, memory.data(), kBytes, kAllAccess), "reg")->rkey;
  receive(2);
  ibv_send_wr wr = request(1, IBV_WR_SEND_WITH_INV);
  wr.invalidate_rkey = key;
  post(wr);
  EXPECT_THAT(received(), ElementsAre(Done{2, IBV_WC_RECV}));
  EXPECT_EQ(last.wc_flags, IBV_WC_WITH_INV);
  EXPECT_EQ(last.invalidated_rkey, key);
  wr = request(3, IBV_WR_RDMA_WRITE);
  wr.wr.rdma.rkey = key;
  post(wr, {piece(0, 1)});
  EXPECT_THAT(sent(),
              ElementsAre(Done{1, IBV_WC_SEND}, Done{3, IBV_WC_RDMA_WRITE, IBV_WC_REM_ACCESS_ERR}));
}

TEST_F(Traffic, ADatagramArrivesAfterItsRouteHeaderAndNamesItsSender) {
  start({.type = IBV_QPT_UD, .capacities = kSmall});
  receive(2, {piece(kTarget, 1000)});
  ibv_send_wr wr = request(1, IBV_WR_SEND_WITH_IMM);
  wr.imm_data = 0x0a0b0c0d;
  post(wr, {piece(0, 300)});
  EXPECT_THAT(received(), ElementsAre(Done{2, IBV_WC_RECV}));
  EXPECT_EQ(last.wc_flags, IBV_WC_GRH | IBV_WC_WITH_IMM);
  EXPECT_EQ(last.imm_data, 0x0a0b0c0d);
  EXPECT_EQ(last.byte_len, 340);
  EXPECT_EQ(last.src_qp, qps[0]->qp_num);
  EXPECT_EQ(bytes({piece(kTarget + 40, 300)}), bytes({piece(0, 300)}));
}

TEST_F(Traffic, SignalingAllCompletesARequestWithoutTheFlag) {
  start({.capacities = kSmall, .signals_all = true});
  post(unsignaled(1, IBV_WR_RDMA_WRITE));
  EXPECT_THAT(sent(), ElementsAre(Done{1, IBV_WC_RDMA_WRITE}));
}

TEST_F(Traffic, OneMergedEntryCompletesEachSignaledRequestThatItCovers) {
  start();
  control().inject("hold_completions", 1);
  post(request(1, IBV_WR_RDMA_WRITE));
  post(unsignaled(2, IBV_WR_RDMA_WRITE));
  post(request(3, IBV_WR_RDMA_READ));
  post(unsignaled(4, IBV_WR_RDMA_WRITE));
  control().inject("hold_completions", 0);
  control().run();
  EXPECT_THAT(sent(), ElementsAre(Done{1, IBV_WC_RDMA_WRITE}, Done{3, IBV_WC_RDMA_READ}));
}

// The deepest rings are not a power of two, and their MSN table is longer than they are.
TEST_F(Traffic, QueuesHoldWhatTheyReportLapAfterLap) {
  for (const std::uint32_t asked : {127U, static_cast<std::uint32_t>(limits.max_qp_wr)}) {
    start({.capacities = {asked, asked, 1, 1, 0}, .shares_cq = false});
    ASSERT_EQ(granted.max_send_wr, asked);
    ASSERT_EQ(granted.max_recv_wr, asked);
    for (std::uint64_t first = 0; first < 5 * std::uint64_t{asked}; first += asked) {
      std::vector<Done> sends;
      std::vector<Done> receives;
      for (std::uint64_t id = first; id < first + asked; ++id) {
        receive(id, {piece(kTarget + id - first, 1)});
        post(request(id, IBV_WR_SEND), {piece(id, 1)});
        sends.push_back({id, IBV_WC_SEND});
        receives.push_back({id, IBV_WC_RECV});
      }
      ASSERT_EQ(try_post(request(0, IBV_WR_SEND)), ENOMEM);
      ASSERT_EQ(try_receive(0), ENOMEM);
      ASSERT_EQ(sent(), sends);
      ASSERT_EQ(received(), receives);
      ASSERT_EQ(bytes({piece(kTarget, asked)}), bytes({piece(first, asked)}));
    }
  }
}

// The CQ is so roomy that its doorbell, which could overwrite the sender's, is never due.
TEST_F(Traffic, OneThreadPostsWhileAnotherPolls) {
  constexpr std::uint64_t kRequests = 1000;
  start({.capacities = {16, 2000, 1, 1, 0}});
  const std::jthread poster([&](const std::stop_token& stop) {
    for (std::uint64_t id = 0; id < kRequests && !stop.stop_requested();) {
      if (try_post(request(id, IBV_WR_RDMA_WRITE)) == 0) {
        ++id;
      } else {
        std::this_thread::yield();
      }
    }
  });
  for (std::uint64_t id = 0; id < kRequests; ++id) {
    int count = 0;
    while ((count = ibv_poll_cq(qps[0]->send_cq, 1, &last)) == 0) std::this_thread::yield();
    ASSERT_EQ(count, 1);
    ASSERT_EQ(last.wr_id, id);
  }
}

TEST_F(Traffic, TheSearchTableIsWhatTheKernelWouldWrite) {
  start({.capacities = kSmall, .send_ops = IBV_QP_EX_WITH_RDMA_WRITE});
  control().set_recording(true);
  post(request(1, IBV_WR_RDMA_WRITE), {piece(0, 3000)});
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(qps[0]);
  ibv_wr_start(qp);
  ibv_wr_rdma_write(qp, region->rkey, address(kTarget));
  ibv_wr_set_sge(qp, region->lkey, address(0), 5000);
  ibv_wr_abort(qp);
  post(request(2, IBV_WR_SEND));

  std::vector<std::string> rows;
  std::istringstream trace(control().take_trace());
  for (std::string line; std::getline(trace, line);) {
    if (line.starts_with("psn") || line.starts_with("msn")) {
      rows.push_back(line.substr(line.find(':') + 2));
    }
  }
  if (chip() == "first") {
    EXPECT_THAT(rows, ElementsAre("00ffff04 03ffff00", "03ffff00 04ffff00"));
  } else if (chip() == "p5") {
    EXPECT_THAT(rows, ElementsAre("00ffff04 03ffff00 00000000 00000000",
                                  "03ffff00 04ffff00 08000000 00000000"));
  } else {
    EXPECT_THAT(rows, ElementsAre("00ffff03 ffff0000", "03ffff04 ffff0800"));
  }
}

// The model ends the process if the provider lets the QP stall.
TEST_F(Traffic, TheFirstGenerationKeepsSendingDatagramsPastItsStall) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "four million requests take too long under a sanitizer";
#endif
  if (chip() != "first") GTEST_SKIP() << "only the first generation stalls";
  constexpr std::uint32_t kList = 2048;
  start({.type = IBV_QPT_UD, .capacities = {kList, 1, 1, 1, 0}});
  std::vector<ibv_send_wr> list(kList, unsignaled(0, IBV_WR_SEND));
  for (std::size_t at = 1; at < kList; ++at) list[at - 1].next = &list[at];
  list.back().send_flags = IBV_SEND_SIGNALED;
  for (std::uint32_t count = 0; count < (1U << 22) + 8 * kList; count += kList) {
    post(list.front());
    ASSERT_EQ(sent().size(), 1);
  }
}

}  // namespace
}  // namespace verbena::model
