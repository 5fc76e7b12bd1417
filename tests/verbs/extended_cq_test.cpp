// Extended CQs, their readers and the device's clock.

#include <chrono>

#include "support/assertions.h"
#include "support/window.h"

namespace verbena::test {
namespace {

class ExtendedCq : public testing::Test {
 protected:
  // The responder's completions go to an extended CQ.
  Pair connect(ibv_cq_init_attr_ex init, ibv_qp_type type = IBV_QPT_RC) {
    if (init.cqe == 0) init.cqe = 16;
    cq_ = own(ibv_create_cq_ex(device->context(), &init));
    return connected_pair({.type = type},
                          {.type = type, .device = device, .cq = ibv_cq_ex_to_cq(cq())});
  }

  [[nodiscard]] ibv_cq_ex* cq() const { return cq_.get(); }

  [[nodiscard]] int try_start() const {
    ibv_poll_cq_attr attributes{};
    return ibv_start_poll(cq(), &attributes);
  }

  void start() const {
    if (!eventually([this] { return try_start() == 0; })) abandon_test("no completion came");
  }

  static void send_empty(const Pair& pair, std::uint64_t receive_id = 0) {
    pair.responder.post_receive({}, receive_id);
    EXPECT_EQ(pair.requester.execute({}), IBV_WC_SUCCESS);
  }

  [[nodiscard]] std::uint64_t device_clock() const {
    ibv_values_ex values{.comp_mask = IBV_VALUES_MASK_RAW_CLOCK};
    require_success(ibv_query_rt_values_ex(device->context(), &values), "ibv_query_rt_values_ex");
    return values.raw_clock.tv_sec * 1'000'000'000ULL + values.raw_clock.tv_nsec;
  }

  std::shared_ptr<Device> device = std::make_shared<Device>();

 private:
  Owned<ibv_cq_ex> cq_;
};

TEST_F(ExtendedCq, StepsThroughItsCompletionsAndThenSaysThereAreNone) {
  const Pair pair = connect({});
  EXPECT_EQ(try_start(), ENOENT);
  for (std::uint64_t id = 1; id <= 3; ++id) send_empty(pair, id);
  start();
  EXPECT_EQ(cq()->wr_id, 1U);
  EXPECT_EQ(ibv_next_poll(cq()), 0);
  EXPECT_EQ(cq()->wr_id, 2U);
  ibv_end_poll(cq());
  start();
  EXPECT_EQ(cq()->wr_id, 3U);
  EXPECT_EQ(ibv_next_poll(cq()), ENOENT);
  ibv_end_poll(cq());
  EXPECT_EQ(try_start(), ENOENT);
}

TEST_F(ExtendedCq, ReadsEveryFieldOfADatagram) {
  const auto [sender, receiver] = connect({.wc_flags = IBV_WC_STANDARD_FLAGS}, IBV_QPT_UD);
  for (int i = 0; i < 2; ++i) {
    receiver.post_receive({receiver.sge(100)}, 7);
    sender.post({.opcode = IBV_WR_SEND_WITH_IMM, .local = {sender.sge(10)}, .immediate = 42});
  }
  const ibv_wc plain = receiver.next_receive();
  start();
  EXPECT_EQ(cq()->status, IBV_WC_SUCCESS);
  EXPECT_EQ(cq()->wr_id, 7U);
  EXPECT_EQ(ibv_wc_read_opcode(cq()), IBV_WC_RECV);
  EXPECT_EQ(ibv_wc_read_vendor_err(cq()), 0U);
  EXPECT_EQ(ibv_wc_read_byte_len(cq()), kGrhSize + 10);
  EXPECT_EQ(ibv_wc_read_imm_data(cq()), 42U);
  EXPECT_EQ(ibv_wc_read_qp_num(cq()), receiver.qp()->qp_num);
  EXPECT_EQ(ibv_wc_read_src_qp(cq()), sender.qp()->qp_num);
  EXPECT_EQ(ibv_wc_read_wc_flags(cq()), plain.wc_flags);
  EXPECT_EQ(ibv_wc_read_slid(cq()), plain.slid);
  EXPECT_EQ(ibv_wc_read_sl(cq()), plain.sl);
  EXPECT_EQ(ibv_wc_read_dlid_path_bits(cq()), plain.dlid_path_bits);
  ibv_end_poll(cq());
}

TEST_F(ExtendedCq, ReadsTheInvalidatedKey) {
  const auto [sender, owner] = connect({.wc_flags = IBV_WC_EX_WITH_IMM});
  const BoundWindow window = bind_window(owner);
  owner.post_receive({});
  sender.post({.opcode = IBV_WR_SEND_WITH_INV, .key = window.remote.key});
  start();
  EXPECT_NE(ibv_wc_read_wc_flags(cq()) & IBV_WC_WITH_INV, 0U);
  EXPECT_EQ(ibv_wc_read_invalidated_rkey(cq()), window.remote.key);
  ibv_end_poll(cq());
}

TEST_F(ExtendedCq, ReportsAnErrorInItsStatus) {
  const auto [peer, endpoint] = connect({});
  endpoint.post({.local = {stale(endpoint.sge(8))}, .id = 7});
  start();
  EXPECT_EQ(cq()->status, IBV_WC_LOC_PROT_ERR);
  EXPECT_EQ(cq()->wr_id, 7U);
  ibv_end_poll(cq());
}

TEST_F(ExtendedCq, FreesQueueSlotsAndAllowsPostingInsideAPoll) {
  const auto [sender, receiver] = connect({});
  receiver.post_receive({}, 0);
  for (std::uint64_t id = 0; id < 200; ++id) {
    ASSERT_EQ(sender.execute({}), IBV_WC_SUCCESS);
    start();
    EXPECT_EQ(cq()->wr_id, id);
    EXPECT_EQ(try_post_receive(receiver.qp(), {}, id + 1), 0);
    ibv_end_poll(cq());
  }
}

TEST_F(ExtendedCq, StampsACompletionWithTheDevicesClock) {
  EXPECT_NE(device->extended_limits().completion_timestamp_mask, 0U);
  EXPECT_NE(device->extended_limits().hca_core_clock, 0U);
  const Pair pair = connect({.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP});
  const std::uint64_t before = device_clock();
  send_empty(pair);
  const std::uint64_t after = device_clock();
  start();
  EXPECT_GE(ibv_wc_read_completion_ts(cq()), before);
  EXPECT_LE(ibv_wc_read_completion_ts(cq()), after);
  ibv_end_poll(cq());
}

TEST_F(ExtendedCq, StampsACompletionWithTheWallClock) {
  const Pair pair = connect({.wc_flags = IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK});
  send_empty(pair);
  start();
  const std::chrono::nanoseconds stamp(ibv_wc_read_completion_wallclock_ns(cq()));
  ibv_end_poll(cq());
  // Loose enough for any delay; another epoch or unit would be years away.
  const auto age = std::chrono::system_clock::now().time_since_epoch() - stamp;
  EXPECT_LT(std::chrono::abs(age), std::chrono::hours(1));
}

TEST_F(ExtendedCq, WorksWhenPromisedASingleThread) {
  const auto [sender, receiver] = connect(
      {.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS, .flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED});
  EXPECT_TRUE(delivers(sender, receiver));
}

TEST_F(ExtendedCq, SurvivesAnOverrunWhenToldToIgnoreIt) {
  const Pair pair = connect({.cqe = 2,
                             .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS,
                             .flags = IBV_CREATE_CQ_ATTR_IGNORE_OVERRUN});
  for (int i = 0; i < 10; ++i) send_empty(pair);
  while (try_start() == 0) ibv_end_poll(cq());
  EXPECT_FALSE(device->has_event());
  EXPECT_TRUE(delivers(pair.requester, pair.responder));
}

TEST_F(ExtendedCq, RefusesFieldsAndFlagsThatItDoesNotKnow) {
  constexpr std::uint32_t kUnknown = 1U << 30U;
  ibv_cq_init_attr_ex cases[] = {
      {.cqe = 1, .wc_flags = kUnknown},
      {.cqe = 1, .comp_mask = kUnknown},
      {.cqe = 1, .comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS, .flags = kUnknown}};
  for (ibv_cq_init_attr_ex& init : cases) {
    EXPECT_NE(refusal(ibv_create_cq_ex(device->context(), &init)), 0);
  }
}

}  // namespace
}  // namespace verbena::test
