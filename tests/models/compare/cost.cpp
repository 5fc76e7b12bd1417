// Prints the nanoseconds that the loaded library spends on one message: posting it and polling its
// completion, and for a send the same for its receive. Each is a call of its own. The model works
// while the clock is stopped.
//
//   model-cost write|send|inline list|batch
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <vector>

#include "compare/loop.h"
#include "harness/control.h"

namespace verbena::model {
namespace {

constexpr int kBurst = 64;  // Calls between two readings of the clock.
constexpr int kSamples = 3000;
constexpr std::uint32_t kMessageBytes = 32;

template <class Call>
double nanoseconds_each(Call call) {
  const auto start = std::chrono::steady_clock::now();
  for (int count = 0; count < kBurst; ++count) call();
  const std::chrono::duration<double, std::nano> spent = std::chrono::steady_clock::now() - start;
  control().run();
  return spent.count() / kBurst;
}

double poll_burst(ibv_cq* cq) {
  ibv_wc completion{};
  return nanoseconds_each([&] {
    if (ibv_poll_cq(cq, 1, &completion) != 1 || completion.status != IBV_WC_SUCCESS) {
      throw std::runtime_error("a completion is missing, or failed");
    }
  });
}

double list_burst(ibv_qp* qp, ibv_send_wr& request) {
  ibv_send_wr* refused = nullptr;
  return nanoseconds_each([&] {
    if (const int code = ibv_post_send(qp, &request, &refused)) must(code, "ibv_post_send");
  });
}

double batch_burst(ibv_qp_ex* qp, const ibv_send_wr& request) {
  const ibv_sge& data = *request.sg_list;
  return nanoseconds_each([&] {
    ibv_wr_start(qp);
    qp->wr_flags = request.send_flags;
    if (request.opcode == IBV_WR_SEND) {
      ibv_wr_send(qp);
    } else {
      ibv_wr_rdma_write(qp, request.wr.rdma.rkey, request.wr.rdma.remote_addr);
    }
    if ((request.send_flags & IBV_SEND_INLINE) != 0) {
      ibv_wr_set_inline_data(qp, reinterpret_cast<void*>(data.addr), data.length);  // NOLINT(*-ptr)
    } else {
      ibv_wr_set_sge(qp, data.lkey, data.addr, data.length);
    }
    if (const int code = ibv_wr_complete(qp)) must(code, "ibv_wr_complete");
  });
}

double receive_burst(ibv_qp* qp, ibv_sge room) {
  ibv_recv_wr request{.sg_list = &room, .num_sge = 1};
  ibv_recv_wr* refused = nullptr;
  return nanoseconds_each([&] {
    if (const int code = ibv_post_recv(qp, &request, &refused)) must(code, "ibv_post_recv");
  });
}

double median_cost(const std::string& message, bool in_batches) {
  Loop loop;
  loop.create_qps({.capacities = {kBurst + 1, kBurst + 1, 1, 1, kMessageBytes},
                   .send_ops = in_batches ? IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_WRITE : 0U});
  loop.connect();
  const auto [sender, receiver] = loop.qps;
  const bool is_send = message != "write";
  ibv_sge data = loop.piece(0, kMessageBytes);
  ibv_send_wr request{.sg_list = &data,
                      .num_sge = 1,
                      .opcode = is_send ? IBV_WR_SEND : IBV_WR_RDMA_WRITE,
                      .send_flags = IBV_SEND_SIGNALED,
                      .wr = {.rdma = {loop.address(4096), loop.region->rkey}}};
  if (message == "inline") request.send_flags |= IBV_SEND_INLINE;

  std::vector<double> costs(kSamples);
  for (double& cost : costs) {
    if (is_send) cost += receive_burst(receiver, loop.piece(4096, kMessageBytes));
    cost +=
        in_batches ? batch_burst(ibv_qp_to_qp_ex(sender), request) : list_burst(sender, request);
    cost += poll_burst(sender->send_cq);
    if (is_send) cost += poll_burst(receiver->recv_cq);
  }
  std::ranges::nth_element(costs, costs.begin() + kSamples / 2);
  return costs[kSamples / 2];
}

}  // namespace
}  // namespace verbena::model

int main(int count, char** values) try {
  const std::vector<std::string> words(values + 1, values + count);
  if (words.size() != 2 || (words[0] != "write" && words[0] != "send" && words[0] != "inline") ||
      (words[1] != "list" && words[1] != "batch")) {
    throw std::invalid_argument("usage: model-cost write|send|inline list|batch");
  }
  const double cost = verbena::model::median_cost(words[0], words[1] == "batch");
  std::printf("%s\n%.1f\n", verbena::model::loaded_library().c_str(), cost);
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "model-cost: %s\n", failure.what());
  return 1;
}
