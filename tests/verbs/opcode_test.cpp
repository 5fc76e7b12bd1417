// Every opcode on every QP type, through both posting APIs.
#include <infiniband/verbenadv.h>

#include <array>
#include <cstring>
#include <ostream>
#include <tuple>

#include "support/assertions.h"
#include "support/transports.h"
#include "support/window.h"

namespace verbena::test {
namespace {

// The least capable kind of QP that has an operation. All more capable kinds have it too.
enum class Needs : std::uint8_t { kAnyQp, kConnection, kReliability, kHardware };

struct OpcodeRow {
  const char* name;
  ibv_wr_opcode opcode;
  std::uint64_t send_op;
  ibv_wc_opcode completion;
  Needs needs;
};

std::ostream& operator<<(std::ostream& out, const OpcodeRow& row) { return out << row.name; }

// Written from ibv_post_send(3) and ibv_wr_post(3), independently of the library's own table.
constexpr auto kOpcodeRows = std::to_array<OpcodeRow>({
    {"Write", IBV_WR_RDMA_WRITE, IBV_QP_EX_WITH_RDMA_WRITE, IBV_WC_RDMA_WRITE, Needs::kConnection},
    {"WriteImm", IBV_WR_RDMA_WRITE_WITH_IMM, IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM, IBV_WC_RDMA_WRITE,
     Needs::kConnection},
    {"Send", IBV_WR_SEND, IBV_QP_EX_WITH_SEND, IBV_WC_SEND, Needs::kAnyQp},
    {"SendImm", IBV_WR_SEND_WITH_IMM, IBV_QP_EX_WITH_SEND_WITH_IMM, IBV_WC_SEND, Needs::kAnyQp},
    {"Read", IBV_WR_RDMA_READ, IBV_QP_EX_WITH_RDMA_READ, IBV_WC_RDMA_READ, Needs::kReliability},
    {"CompareSwap", IBV_WR_ATOMIC_CMP_AND_SWP, IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP, IBV_WC_COMP_SWAP,
     Needs::kReliability},
    {"FetchAdd", IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD, IBV_WC_FETCH_ADD,
     Needs::kReliability},
    {"LocalInv", IBV_WR_LOCAL_INV, IBV_QP_EX_WITH_LOCAL_INV, IBV_WC_LOCAL_INV, Needs::kConnection},
    {"Bind", IBV_WR_BIND_MW, IBV_QP_EX_WITH_BIND_MW, IBV_WC_BIND_MW, Needs::kConnection},
    {"SendInv", IBV_WR_SEND_WITH_INV, IBV_QP_EX_WITH_SEND_WITH_INV, IBV_WC_SEND,
     Needs::kConnection},
    {"Tso", IBV_WR_TSO, IBV_QP_EX_WITH_TSO, IBV_WC_TSO, Needs::kHardware},
    {"SoftCopy", IBV_WR_DRIVER1, VERBENADV_QP_EX_WITH_COPY, IBV_WC_DRIVER1, Needs::kAnyQp},
    {"Flush", kWrFlush, kQpWithFlush, kWcFlush, Needs::kReliability},
    {"AtomicWrite", IBV_WR_ATOMIC_WRITE, IBV_QP_EX_WITH_ATOMIC_WRITE, IBV_WC_ATOMIC_WRITE,
     Needs::kReliability},
});

using OpcodeCase = std::tuple<OpcodeRow, Transport>;

bool is_offered(const OpcodeRow& row, const Transport& transport) {
  // ibv_send_wr has no fields for a flush.
  if (row.opcode == kWrFlush && transport.api == Api::kPostSend) return false;
  if (transport.type == IBV_QPT_UD) return row.needs == Needs::kAnyQp;
  if (transport.type == IBV_QPT_UC) return row.needs <= Needs::kConnection;
  return row.needs <= Needs::kReliability;
}

std::vector<OpcodeCase> opcode_cases(bool offered) {
  std::vector<OpcodeCase> cases;
  for (const Transport& transport :
       through_both_apis({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND})) {
    for (const OpcodeRow& row : kOpcodeRows) {
      if (is_offered(row, transport) == offered) cases.emplace_back(row, transport);
    }
  }
  return cases;
}

std::string opcode_case_name(const testing::TestParamInfo<OpcodeCase>& info) {
  const auto& [row, transport] = info.param;
  return testing::PrintToString(row) + "_" + testing::PrintToString(transport);
}

int refusal_of_send_ops(ibv_qp_type type, std::uint64_t send_ops) {
  const Device device;
  const Owned<ibv_cq> cq = device.create_cq(1);
  ibv_qp_init_attr_ex init{.send_cq = cq.get(),
                           .recv_cq = cq.get(),
                           .cap = {1, 1, 1, 1, 0},
                           .qp_type = type,
                           .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
                           .pd = device.pd(),
                           .send_ops_flags = send_ops};
  return refusal(ibv_create_qp_ex(device.context(), &init));
}

class OfferedOpcode : public testing::TestWithParam<OpcodeCase> {
 protected:
  static const OpcodeRow& row() { return std::get<OpcodeRow>(GetParam()); }

  // An XRC target has no send queue to bind a window through, so it has no key to invalidate.
  static bool invalidates_over_xrc() {
    return row().opcode == IBV_WR_SEND_WITH_INV &&
           std::get<Transport>(GetParam()).type == IBV_QPT_XRC_SEND;
  }

  // A request of this row's opcode, with whatever it needs in order to succeed.
  Request prepare() {
    const ibv_wr_opcode opcode = row().opcode;
    if (opcode == IBV_WR_LOCAL_INV) return {.opcode = opcode, .key = bind_through(requester)};
    if (opcode == kWrFlush) {
      return {.opcode = opcode, .remote = requester.peer_memory(), .flush_length = 8};
    }
    if (opcode == IBV_WR_BIND_MW) {
      window_.mw = own(ibv_alloc_mw(requester.pd(), IBV_MW_TYPE_2));
      return bind_request(window_.mw.get(), requester.buffer());
    }
    Request request{opcode, {requester.stage(pattern(8))}, requester.peer_memory()};
    if (opcode == IBV_WR_DRIVER1) request.remote = requester.buffer().remote(8);
    if (opcode == IBV_WR_SEND_WITH_INV && !invalidates_over_xrc()) {
      request.key = bind_through(responder);
    }
    return request;
  }

  Pair pair = connected_pair(options());
  const Endpoint& requester = pair.requester;
  const Endpoint& responder = pair.responder;

 private:
  static Options options() {
    const auto [type, api] = std::get<Transport>(GetParam());
    const unsigned flush_right = row().opcode == kWrFlush ? kAccessFlushGlobal : 0;
    const bool binds = row().opcode == IBV_WR_LOCAL_INV || row().opcode == IBV_WR_SEND_WITH_INV;
    return {.type = type,
            .api = api,
            .send_ops = row().send_op | (binds ? IBV_QP_EX_WITH_BIND_MW : 0),
            .buffer_access = kFullAccess | flush_right,
            .connection = {.access = kRemoteAccess | flush_right}};
  }

  std::uint32_t bind_through(const Endpoint& owner) {
    window_ = bind_window(owner);
    return window_.remote.key;
  }

  BoundWindow window_;
};
INSTANTIATE_TEST_SUITE_P(, OfferedOpcode, testing::ValuesIn(opcode_cases(true)), opcode_case_name);

TEST_P(OfferedOpcode, RunsAndCompletesUnderItsOwnName) {
  const Request request = prepare();
  responder.post_receive({responder.sge(100)});
  requester.post(request);
  if (invalidates_over_xrc()) {
    EXPECT_TRUE(failed(requester.next_send(), IBV_WC_REM_ACCESS_ERR));
    EXPECT_TRUE(failed(responder.next_receive(), IBV_WC_MW_BIND_ERR));
    return;
  }
  EXPECT_TRUE(succeeded(requester.next_send(), row().completion));
  if (row().completion == IBV_WC_SEND) {
    EXPECT_TRUE(received(responder.next_receive(), responder.header_size() + 8));
  } else if (request.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
    EXPECT_TRUE(succeeded(responder.next_receive(), IBV_WC_RECV_RDMA_WITH_IMM));
  } else {
    EXPECT_TRUE(is_empty(responder.receive_cq()));
  }
  EXPECT_EQ(requester.state(), IBV_QPS_RTS);
}

class LackingOpcode : public testing::TestWithParam<OpcodeCase> {};
INSTANTIATE_TEST_SUITE_P(, LackingOpcode, testing::ValuesIn(opcode_cases(false)), opcode_case_name);

TEST_P(LackingOpcode, IsRefusedAndDoesNoHarm) {
  const auto& [row, transport] = GetParam();
  const auto [requester, responder] =
      connected_pair({.type = transport.type, .api = transport.api});
  if (transport.api == Api::kWorkRequest) {
    EXPECT_EQ(refusal_of_send_ops(transport.type, IBV_QP_EX_WITH_SEND | row.send_op), EOPNOTSUPP);
  }
  const Owned<ibv_mw> window = own(ibv_alloc_mw(requester.pd(), IBV_MW_TYPE_2));
  Request request = bind_request(window.get(), requester.buffer());
  request.opcode = row.opcode;
  request.local = {requester.stage(pattern(8))};
  request.remote = requester.peer_memory();
  EXPECT_EQ(requester.try_post(request), EINVAL);
  EXPECT_TRUE(delivers(requester, responder));
  EXPECT_EQ(responder.read(8), zeros(8));
}

class UnknownOpcode : public TransportTest {};
VERBENA_TEST_ON(UnknownOpcode,
                through_post_send({IBV_QPT_RC, IBV_QPT_UC, IBV_QPT_UD, IBV_QPT_XRC_SEND}));

TEST_P(UnknownOpcode, IsRefusedByPostSend) {
  auto [requester, responder] = make_pair();
  Request request{.local = {requester.sge(8)}, .remote = requester.peer_memory()};
  // Among them, values that would pass for a send if they were truncated.
  for (const std::uint32_t value :
       {12U, 13U, 16U, 17U, 34U, 66U, 255U, 258U, 0x10002U, 0x80000002U, 0xffffffffU}) {
    ibv_send_wr wr = to_send_wr(request, type(), requester.destination());
    std::memcpy(&wr.opcode, &value, sizeof(value));  // In C++ no cast may produce these.
    EXPECT_EQ(try_post_send(requester.qp(), wr), EINVAL) << value;
  }
  EXPECT_TRUE(delivers(requester, responder));
}

TEST_P(UnknownOpcode, IsRefusedAmongTheSendOps) {
  std::uint64_t known = 0;
  for (const OpcodeRow& row : kOpcodeRows) known |= row.send_op;
  for (std::uint64_t bit = 1; bit != 0; bit <<= 1U) {
    if ((known & bit) != 0) continue;
    EXPECT_EQ(refusal_of_send_ops(type(), IBV_QP_EX_WITH_SEND | bit), EOPNOTSUPP) << hex(bit);
  }
}

TEST(XrcTarget, RefusesEveryOpcode) {
  const auto [initiator, target] = connected_pair({.type = IBV_QPT_XRC_SEND});
  for (const OpcodeRow& row : kOpcodeRows) {
    EXPECT_EQ(target.try_post({.opcode = row.opcode, .local = {target.sge(8)}}), EINVAL) << row;
  }
  EXPECT_TRUE(delivers(initiator, target));
}

}  // namespace
}  // namespace verbena::test
