// The provider is tested through the public verbs, on whichever chip MODEL_CHIP names.
#pragma once

#include <gmock/gmock.h>
#include <infiniband/verbenadv.h>
#include <poll.h>

#include <cstdlib>
#include <ostream>
#include <string>
#include <vector>

#include "compare/loop.h"
#include "harness/control.h"

namespace verbena::model {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

struct Done {
  std::uint64_t wr_id;
  ibv_wc_opcode opcode;
  ibv_wc_status status = IBV_WC_SUCCESS;

  bool operator==(const Done&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Done& done) {
    return out << "{" << done.wr_id << ", opcode " << done.opcode << ", "
               << ibv_wc_status_str(done.status) << "}";
  }
};

inline Done flushed(std::uint64_t wr_id, ibv_wc_opcode opcode) {
  return {wr_id, opcode, IBV_WC_WR_FLUSH_ERR};
}

inline std::string chip() {
  const char* name = secure_getenv("MODEL_CHIP");
  return name != nullptr ? name : "p5";
}

// QP 0 sends and QP 1 receives. Each verb that may ring is followed by run(), since a plain
// doorbell page keeps only the last store.
class Bnxt : public testing::Test, public Loop {
 protected:
  static constexpr std::size_t kTarget = 32 * 1024;  // Bytes before it are a pattern, the rest 0.
  static constexpr ibv_qp_cap kSmall{16, 16, 6, 6, 96};

  Bnxt() {
    for (std::size_t at = 0; at < kTarget; ++at)
      memory[at] = static_cast<std::uint8_t>(1 + at % 251);
  }
  void TearDown() override {
    control().inject("paused", 0);
    control().inject("hold_completions", 0);
    control().set_recording(false);
    control().take_trace();
  }

  void start(const LoopOptions& options = {.capacities = kSmall, .shares_cq = false}) {
    create_qps(options);
    connect();
  }

  // Signaled, and aimed at kTarget or at QP 1.
  ibv_send_wr request(std::uint64_t wr_id, ibv_wr_opcode opcode) {
    ibv_send_wr wr{.wr_id = wr_id, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED};
    if (ah != nullptr) {
      wr.wr.ud = {ah, qps[1]->qp_num, kQkey};
    } else if (opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
      wr.wr.atomic = {address(kTarget), 0, 0, region->rkey};
    } else {
      wr.wr.rdma = {address(kTarget), region->rkey};
    }
    return wr;
  }
  ibv_send_wr unsignaled(std::uint64_t wr_id, ibv_wr_opcode opcode) {
    ibv_send_wr wr = request(wr_id, opcode);
    wr.send_flags = 0;
    return wr;
  }

  int try_post(ibv_send_wr wr, std::vector<ibv_sge> pieces = {}) {
    wr.sg_list = pieces.data();
    wr.num_sge = static_cast<int>(pieces.size());
    ibv_send_wr* refused = nullptr;
    const int code = ibv_post_send(qps[0], &wr, &refused);
    control().run();
    return code;
  }
  void post(const ibv_send_wr& wr, std::vector<ibv_sge> pieces = {}) {
    must(try_post(wr, std::move(pieces)), "ibv_post_send");
  }

  int try_receive(std::uint64_t wr_id, std::vector<ibv_sge> pieces = {}, int side = 1) {
    ibv_recv_wr wr{wr_id, nullptr, pieces.data(), static_cast<int>(pieces.size())};
    ibv_recv_wr* refused = nullptr;
    const int code = ibv_post_recv(qps.at(side), &wr, &refused);
    control().run();
    return code;
  }
  void receive(std::uint64_t wr_id, std::vector<ibv_sge> pieces = {}, int side = 1) {
    must(try_receive(wr_id, std::move(pieces), side), "ibv_post_recv");
  }

  // One at a time, which makes the provider stop in the middle of a merged completion.
  std::vector<Done> drain(ibv_cq* cq) {
    std::vector<Done> all;
    for (ibv_wc wc{};; last = wc) {
      const int count = ibv_poll_cq(cq, 1, &wc);
      control().run();
      if (count == 0) return all;
      must(count - 1, "ibv_poll_cq");
      all.push_back({wc.wr_id, wc.opcode, wc.status});
    }
  }
  std::vector<Done> sent() { return drain(qps[0]->send_cq); }
  std::vector<Done> received() { return drain(qps[1]->recv_cq); }

  [[nodiscard]] std::vector<std::uint8_t> bytes(const std::vector<ibv_sge>& pieces) const {
    std::vector<std::uint8_t> all;
    for (const ibv_sge& part : pieces) {
      const auto span = memory.subspan(part.addr - address(0), part.length);
      all.insert(all.end(), span.begin(), span.end());
    }
    return all;
  }

  static bool is_readable(int descriptor) {
    pollfd wanted{descriptor, POLLIN, 0};
    return poll(&wanted, 1, 0) == 1;
  }

  ibv_wc last{};  // The last completion that drain() took.
};

}  // namespace verbena::model
