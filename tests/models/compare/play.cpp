// Plays a seeded random sequence of requests on the loaded model, and prints all that a provider
// decides: each entry's defined bytes, each doorbell and each completion.
//
//   model-play rc|ud list|batch SEED WORD...     (requests.h lists the words)
//
// A word that starts with + turns on that injection of the model's.
// `batch` posts the same sequence through ibv_wr_*, with aborted and failed batches in between.
#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <deque>
#include <stdexcept>

#include "compare/requests.h"
#include "harness/control.h"

namespace verbena::model {
namespace {

constexpr int kSteps = 800;  // About 1000 requests on each QP: several laps of any ring here.
constexpr std::uint32_t kQueueDepth = 24;
constexpr std::uint32_t kMaxBatch = 4;
constexpr std::uint32_t kRouteHeaderBytes = 40;
constexpr std::uint64_t kReceiveId = 1ULL << 63;

// Only the fields that ibv_poll_cq(3) defines for this kind of completion.
void print_completion(const ibv_wc& wc, ibv_qp_type type) {
  std::printf("wc %u: wr_id=%" PRIx64 " status=%d", wc.qp_num, wc.wr_id, wc.status);
  if (wc.status == IBV_WC_SUCCESS) {
    std::printf(" opcode=%d flags=%x", wc.opcode, wc.wc_flags);
    if (wc.opcode != IBV_WC_SEND && wc.opcode != IBV_WC_RDMA_WRITE) {
      std::printf(" byte_len=%u", wc.byte_len);
    }
    if ((wc.wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV)) != 0) {
      std::printf(" key=%x", wc.imm_data);
    }
    if (type == IBV_QPT_UD && wc.opcode == IBV_WC_RECV) {
      std::printf(" src_qp=%x sl=%u", wc.src_qp, wc.sl);
    }
  }
  std::putchar('\n');
}

class Player {
 public:
  Player(ibv_qp_type type, bool in_batches, std::uint64_t seed, Repertoire repertoire)
      : repertoire_(std::move(repertoire)), in_batches_(in_batches), dice_(seed), noise_(~seed) {
    const auto max_sge = static_cast<std::uint32_t>(loop_.limits.max_sge);
    loop_.create_qps({.type = type,
                      .capacities = {kQueueDepth, kQueueDepth, max_sge, max_sge, kMaxInline},
                      .send_ops = in_batches ? repertoire_.send_ops : 0});
    loop_.connect();
    for (std::uint8_t& byte : loop_.memory) byte = static_cast<std::uint8_t>(dice_.any());
    control().set_recording(true);
  }

  void play() {
    for (int step = 0; step < kSteps; ++step) {
      post_some(static_cast<int>(dice_.between(0, 1)), false);
      if (dice_.one_in(2)) poll(static_cast<int>(dice_.between(0, 1)));
    }
    for (const int side : {0, 1}) post_some(side, true);
    for (const int side : {0, 1}) drain(side);
    print_checksum();

    std::vector<std::vector<ibv_sge>> unused(3, {loop_.piece(0, 64)});
    post_receives(0, unused);
    loop_.move_to(0, IBV_QPS_ERR);
    let_adapter_run();
    drain(0);
  }

 private:
  struct Side {
    std::deque<std::uint64_t> sends;  // The ids of those that may still hold an entry.
    std::uint32_t receives = 0;
    std::uint32_t unsignaled = 0;
  };

  // After every verb that may ring, since a plain page keeps only the last doorbell.
  static void let_adapter_run() {
    control().run();
    std::fputs(control().take_trace().c_str(), stdout);
  }

  void post_some(int side, bool is_last) {
    Side& own = sides_.at(side);
    while (own.sends.size() + kMaxBatch >= kQueueDepth) expect_progress(side);
    while (sides_.at(1 - side).receives + kMaxBatch > kQueueDepth) expect_progress(1 - side);

    std::vector<Request> requests(dice_.between(1, kMaxBatch));
    std::vector<std::vector<ibv_sge>> receives;
    for (Request& request : requests) {
      request = random_request(dice_, loop_, side, repertoire_);
      ibv_send_wr& wr = request.wr;
      own.sends.push_back(wr.wr_id = ++last_id_);
      if (is_last || own.unsignaled == kQueueDepth / 3) wr.send_flags |= IBV_SEND_SIGNALED;
      own.unsignaled = (wr.send_flags & IBV_SEND_SIGNALED) != 0 ? 0 : own.unsignaled + 1;
      if (wr.opcode == IBV_WR_SEND_WITH_INV) wr.invalidate_rkey = disposable_key();
      if (request.needs_receive()) receives.push_back(room_for(request));
    }
    post_receives(1 - side, receives);
    if (in_batches_) {
      post_as_batch(side, requests);
    } else {
      must(post_as_list(loop_.qps.at(side), requests), "ibv_post_send");
    }
    let_adapter_run();
  }

  [[nodiscard]] std::uint32_t disposable_key() const {
    return must(ibv_reg_mr(loop_.pd, loop_.memory.data(), 64, Loop::kAllAccess), "ibv_reg_mr")
        ->rkey;
  }

  std::vector<ibv_sge> room_for(const Request& request) {
    std::uint32_t needed = request.is_send() ? request.length : 0;
    if (loop_.ah != nullptr) needed += kRouteHeaderBytes;
    if (needed == 0 && repertoire_.has("empty") && dice_.one_in(2)) return {};
    return random_pieces(dice_, loop_, needed + dice_.between(1, 64), loop_.limits.max_sge);
  }

  void post_receives(int side, std::vector<std::vector<ibv_sge>>& lists) {
    if (lists.empty()) return;
    std::vector<ibv_recv_wr> requests(lists.size());
    for (std::size_t at = 0; at < lists.size(); ++at) {
      requests[at] = {++last_id_ | kReceiveId, at + 1 < lists.size() ? &requests[at + 1] : nullptr,
                      lists[at].data(), static_cast<int>(lists[at].size())};
      ++sides_.at(side).receives;
    }
    ibv_recv_wr* refused = nullptr;
    must(ibv_post_recv(loop_.qps.at(side), requests.data(), &refused), "ibv_post_recv");
    let_adapter_run();
  }

  void post_as_batch(int side, const std::vector<Request>& requests) {
    ibv_qp_ex* qp = must(ibv_qp_to_qp_ex(loop_.qps.at(side)), "ibv_qp_to_qp_ex");
    while (noise_.one_in(3)) post_nothing(qp, side);
    ibv_wr_start(qp);
    for (const Request& request : requests) build(qp, request, noise_);
    must(ibv_wr_complete(qp), "ibv_wr_complete");
  }

  // A batch that must leave no mark: it is aborted, or its last request is refused.
  void post_nothing(ibv_qp_ex* qp, int side) {
    ibv_wr_start(qp);
    for (std::uint32_t left = noise_.between(0, kMaxBatch); left != 0; --left) {
      build(qp, random_request(noise_, loop_, side, repertoire_), noise_);
    }
    if (noise_.one_in(2)) return ibv_wr_abort(qp);
    Request bad = random_request(noise_, loop_, side, repertoire_);
    bad.wr.send_flags &= ~unsigned{IBV_SEND_INLINE};
    bad.pieces.assign(loop_.granted.max_send_sge + 1, loop_.piece(0, 1));
    build(qp, bad, noise_);
    if (ibv_wr_complete(qp) == 0) throw std::runtime_error("too long a scatter list was accepted");
  }

  int poll(int side) {
    std::array<ibv_wc, 8> completions{};
    ibv_qp* qp = loop_.qps.at(side);
    const int count = ibv_poll_cq(
        qp->send_cq, static_cast<int>(dice_.between(1, completions.size())), completions.data());
    must(std::min(count, 0), "ibv_poll_cq");
    Side& own = sides_.at(side);
    for (const ibv_wc& completion : std::span(completions).first(count)) {
      print_completion(completion, qp->qp_type);
      if ((completion.wr_id & kReceiveId) != 0) {
        --own.receives;
      } else {
        std::erase_if(own.sends, [&](std::uint64_t id) { return id <= completion.wr_id; });
      }
    }
    let_adapter_run();
    return count;
  }

  void expect_progress(int side) {
    if (poll(side) == 0) throw std::runtime_error("a completion is missing");
  }

  void drain(int side) {
    while (!sides_.at(side).sends.empty() || sides_.at(side).receives != 0) expect_progress(side);
    if (poll(side) != 0) throw std::runtime_error("there is a completion too many");
  }

  void print_checksum() const {
    std::uint64_t sum = 0;
    for (const std::uint8_t byte : loop_.memory) sum = sum * 1'000'003 + byte;
    std::printf("memory 0: %" PRIx64 "\n", sum);
  }

  Repertoire repertoire_;
  bool in_batches_;
  Dice dice_;
  Dice noise_;  // For all that must make no difference.
  Loop loop_;
  std::array<Side, 2> sides_;
  std::uint64_t last_id_ = 0;
};

}  // namespace
}  // namespace verbena::model

int main(int count, char** values) try {
  using verbena::model::control, verbena::model::loaded_library;
  using verbena::model::Player, verbena::model::Repertoire;
  std::vector<std::string> words(values + 1, values + count);
  std::erase_if(words, [](const std::string& word) {
    if (word.starts_with('+')) control().inject(word.substr(1), 1);
    return word.starts_with('+');
  });
  if (words.size() < 4 || (words[0] != "rc" && words[0] != "ud") ||
      (words[1] != "list" && words[1] != "batch")) {
    throw std::invalid_argument("usage: model-play rc|ud list|batch SEED WORD...");
  }
  std::printf("%s\n", loaded_library().c_str());
  Player(words[0] == "rc" ? IBV_QPT_RC : IBV_QPT_UD, words[1] == "batch", std::stoull(words[2]),
         Repertoire({words.begin() + 3, words.end()}))
      .play();
  return 0;
} catch (const std::exception& failure) {
  std::fprintf(stderr, "model-play: %s\n", failure.what());
  return 1;
}
