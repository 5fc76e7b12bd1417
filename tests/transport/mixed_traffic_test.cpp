// Seeded runs: both ends post a random mix at once, and must end as a model does that simply
// carries out each request in turn. --gtest_repeat=N --gtest_shuffle tries further seeds.
#include <deque>

#include "expectations.h"

namespace verbena::simulation {
namespace {

constexpr unsigned kRequests = 120;
constexpr unsigned kSeeds = 40;
constexpr std::uint32_t kLongest = 7 * kMtu;

// A QP's memory: constant bytes, a window for the peer, and buffers that are each filled once.
constexpr std::uint64_t kWindow = 2 * kLongest;
constexpr std::uint64_t kWindowSize = 2 * kLongest;
constexpr std::uint64_t kBuffers = kWindow + kWindowSize;
constexpr std::size_t kMemorySize = kBuffers + 2 * kRequests * (kLongest + 2 * kMaxPieces);

struct Outcome {
  std::uint64_t wr_id;
  unsigned opcode;
  std::uint32_t byte_len;
  std::optional<std::uint32_t> immediate;
  ibv_wc_status status = IBV_WC_SUCCESS;
  bool operator==(const Outcome&) const = default;
};

std::ostream& operator<<(std::ostream& out, const Outcome& each) {
  return out << text("wr_id {} opcode {} length {} {}", each.wr_id, each.opcode, each.byte_len,
                     status_name(each.status));
}

std::vector<Outcome> outcomes_of(const std::vector<ibv_wc>& completions) {
  std::vector<Outcome> outcomes;
  for (const ibv_wc& each : completions) {
    outcomes.push_back({each.wr_id, each.opcode, each.byte_len, {}, each.status});
    if ((each.wc_flags & IBV_WC_WITH_IMM) != 0) outcomes.back().immediate = each.imm_data;
  }
  return outcomes;
}

// What one end is to post, and what it must have seen at the end.
struct Model {
  std::string memory;
  std::deque<Request> requests;
  std::deque<std::vector<Piece>> receives;
  std::vector<Outcome> sent;
  std::vector<Outcome> received;
  std::uint64_t next_buffer = kBuffers;

  [[nodiscard]] std::string gather(const std::vector<Piece>& pieces) const {
    std::string bytes;
    for (const Piece& piece : pieces) bytes += memory.substr(piece.offset, piece.length);
    return bytes;
  }
  void scatter(const std::vector<Piece>& pieces, std::string_view bytes) {
    for (const Piece& piece : pieces)
      bytes.remove_prefix(bytes.copy(&memory[piece.offset], piece.length));
  }
};

// Invents the requests of one end.
class Planner {
 public:
  Planner(SimulatedFabric& fabric, Model& own, Model& peer)
      : fabric_(fabric), own_(own), peer_(peer) {}

  void add_request() {
    constexpr auto kChoices = std::to_array<unsigned>(
        {IBV_WR_SEND, IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM,
         IBV_WR_RDMA_READ, IBV_WR_RDMA_READ, IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP,
         kWrAtomicWrite});
    Request request{.opcode = kChoices[fabric_.random(kChoices.size())],
                    .immediate = fabric_.random(1000)};
    const Opcode& opcode = kOpcodes[request.opcode];
    const std::uint64_t wr_id = own_.requests.size();
    if (wr_id % 8 != 7 && fabric_.chance(50)) request.flags = 0;
    if (fabric_.chance(5)) request.flags |= IBV_SEND_FENCE;

    std::uint32_t length = opcode.exact_length != 0 ? opcode.exact_length : random_length();
    if (opcode.data == DataUse::kScatter) {
      request.local = last_fetched_ = fresh_buffer(own_, length);
    } else if (opcode.exact_length == 0 && fabric_.chance(10)) {
      // Only the fence makes this carry what the earlier request fetched.
      request.local = last_fetched_;
      request.flags |= IBV_SEND_FENCE;
      length = static_cast<std::uint32_t>(own_.gather(request.local).size());
    } else {
      request.local = cut_up(fabric_.random(kLongest - 2 * kMaxPieces), length);
      if (length <= kMaxInline && fabric_.chance(50)) request.flags |= IBV_SEND_INLINE;
    }
    // Atomics crowd onto a few words, so that one applied twice changes the results of others.
    request.remote = kWindow + (opcode.exact_length != 0 ? 8 * fabric_.random(3)
                                                         : fabric_.random(kWindowSize - length));
    keep_reads_apart(request, length);
    carry_out(request, length);
    if ((request.flags & IBV_SEND_SIGNALED) != 0)
      own_.sent.push_back({wr_id, opcode.completion, length});
    own_.requests.push_back(request);
  }

 private:
  std::uint32_t random_length() {
    if (fabric_.chance(30)) return kMtu * fabric_.random(4);
    return fabric_.random(fabric_.chance(50) ? kMaxInline : kLongest);
  }

  // Pieces with gaps between them; some may be empty.
  std::vector<Piece> cut_up(std::uint64_t offset, std::uint32_t length) {
    std::vector<Piece> pieces(1 + fabric_.random(kMaxPieces));
    for (Piece& piece : pieces) {
      piece = {offset, &piece == &pieces.back() ? length : fabric_.random(length + 1)};
      offset += piece.length + 1;
      length -= piece.length;
    }
    return pieces;
  }

  std::vector<Piece> fresh_buffer(Model& owner, std::uint32_t length) {
    return cut_up(std::exchange(owner.next_buffer, owner.next_buffer + length + kMaxPieces),
                  length);
  }

  // InfiniBand lets a write or an atomic overtake an earlier read, unless it is fenced.
  void keep_reads_apart(Request& request, std::uint32_t length) {
    const Operation operation = kOpcodes[request.opcode].operation;
    const auto overlaps = [&](const Piece& read) {
      return request.remote < read.offset + read.length && read.offset < request.remote + length;
    };
    if (operation != Operation::kRead && operation != Operation::kSend &&
        std::ranges::any_of(unfenced_reads_, overlaps)) {
      request.flags |= IBV_SEND_FENCE;
    }
    if ((request.flags & IBV_SEND_FENCE) != 0) unfenced_reads_.clear();
    if (operation == Operation::kRead) unfenced_reads_.push_back({request.remote, length});
  }

  void carry_out(Request& request, std::uint32_t length) {
    const Opcode& opcode = kOpcodes[request.opcode];
    const std::vector<Piece> remote = {{request.remote, length}};
    if (opcode.data == DataUse::kScatter) own_.scatter(request.local, peer_.gather(remote));
    if (wire::is_atomic(opcode.operation)) return apply_atomic(request);
    if (opcode.operation == Operation::kRead) return;

    const bool sends = opcode.operation == Operation::kSend;
    const std::vector<Piece> target =
        sends ? fresh_buffer(peer_, length + fabric_.random(3)) : remote;
    peer_.scatter(target, own_.gather(request.local));
    if (!sends && opcode.wire_flags == 0) return;
    peer_.received.push_back(
        {peer_.receives.size(), sends ? IBV_WC_RECV : IBV_WC_RECV_RDMA_WITH_IMM, length});
    if (opcode.wire_flags != 0) peer_.received.back().immediate = request.immediate;
    peer_.receives.push_back(sends ? target : std::vector<Piece>());
  }

  void apply_atomic(Request& request) {
    std::uint64_t word = 0;
    std::memcpy(&word, &peer_.memory[request.remote], sizeof word);
    if (request.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
      request.compare_add = 1 + fabric_.random(1000);
      word += request.compare_add;
    } else {
      request.compare_add = word + fabric_.random(2);
      request.swap = fabric_.random(1000);
      if (word == request.compare_add) word = request.swap;
    }
    std::memcpy(&peer_.memory[request.remote], &word, sizeof word);
  }

  SimulatedFabric& fabric_;
  Model& own_;
  Model& peer_;
  std::vector<Piece> unfenced_reads_;
  std::vector<Piece> last_fetched_;
};

struct Scenario {
  const char* name;
  Settings settings;
  bool late_receives = true;
};

std::ostream& operator<<(std::ostream& out, const Scenario& scenario) {
  return out << scenario.name;
}

class MixedTraffic : public testing::TestWithParam<Scenario> {
 protected:
  // False if it had nothing that it could post.
  static bool post_something(SimulatedFabric& fabric, SimulatedQp& qp, Model& model) {
    const bool late = GetParam().late_receives;
    bool posted = false;
    while (!model.receives.empty() && qp.can_post_receive() && (!late || fabric.chance(10))) {
      qp.post_receive(model.receives.front());
      model.receives.pop_front();
      posted = true;
    }
    while (!model.requests.empty() && qp.can_post() && fabric.chance(50)) {
      qp.post(model.requests.front());
      model.requests.pop_front();
    }
    return posted || (!model.requests.empty() && qp.can_post()) ||
           (!model.receives.empty() && qp.can_post_receive());
  }

  void run(std::uint32_t seed) {
    Settings settings = GetParam().settings;
    settings.seed = seed;
    settings.memory_size = kMemorySize;
    settings.first_psn = wire::kPsnMask - seed % kRequests;  // So that every run wraps.
    settings.max_reads = static_cast<std::uint8_t>(1 + seed % transport::kMaxReadsIn);
    SimulatedFabric fabric(settings);
    auto& pair = fabric.pair();
    std::array<Model, 2> models;
    for (const int end : {0, 1}) {
      std::generate_n(pair[end].memory.begin(), kBuffers,
                      [&] { return static_cast<char>(fabric.random(256)); });
      models[end].memory = pair[end].memory;
    }
    for (const int end : {0, 1}) {
      Planner planner(fabric, models[end], models[1 - end]);
      for (unsigned count = 0; count < kRequests; ++count) planner.add_request();
    }

    for (int steps = 0, busy = 1; busy != 0; ++steps) {
      ASSERT_LT(steps, 1'000'000) << "the fabric never falls quiet";
      busy = 0;
      for (const int end : {0, 1}) busy += post_something(fabric, pair[end], models[end]) ? 1 : 0;
      busy += fabric.step() ? 1 : 0;
    }
    for (const int end : {0, 1}) expect_as_modelled(pair[end], models[end]);
  }

  void expect_as_modelled(SimulatedQp& qp, const Model& model) {
    ASSERT_THAT(qp.reasons, IsEmpty());
    EXPECT_THAT(qp.events, IsEmpty());
    EXPECT_EQ(outcomes_of(qp.send_completions), model.sent);
    EXPECT_EQ(outcomes_of(qp.receive_completions), model.received);
    if (qp.memory != model.memory) {
      ADD_FAILURE() << "memory differs at "
                    << std::ranges::mismatch(qp.memory, model.memory).in1 - qp.memory.begin();
    }
    shortcuts_taken += qp.shortcuts_taken;
    if (qp.is_lossless() && !GetParam().late_receives) {
      EXPECT_EQ(qp.timers_set, 0);
    }
  }

  unsigned shortcuts_taken = 0;
};

TEST_P(MixedTraffic, CompletesEachRequestOnceAndInOrderWithTheModelsBytes) {
  const bool explores = GTEST_FLAG_GET(shuffle);
  const std::uint32_t first =
      1 + (explores ? testing::UnitTest::GetInstance()->random_seed() * kSeeds : 0);
  for (std::uint32_t seed = first; seed < first + kSeeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(text("seed {}", seed));
    run(seed);
  }
  EXPECT_EQ(shortcuts_taken != 0, GetParam().settings.lossless);
}

constexpr Weather kStormy = {
    .lose = 5, .repeat = 5, .reorder = 5, .outlast_timeout = 1, .no_room = 10};
constexpr Weather kCrowded = {.no_room = 30, .wait_for_receive = 70};

INSTANTIATE_TEST_SUITE_P(
    Fabrics, MixedTraffic,
    testing::Values(
        Scenario{"Losing", {.weather = {.lose = 10}}},
        Scenario{"Repeating", {.weather = {.repeat = 30, .no_room = 30}}},
        Scenario{"Reordering", {.weather = {.reorder = 20}}},
        Scenario{"Stormy", {.weather = kStormy}},
        Scenario{"StormyWithLongPackets", {.mtus_per_packet = 4, .weather = kStormy}},
        Scenario{"LosingUnderAWindow", {.windowed = true, .weather = {.lose = 10}}},
        Scenario{"StormyUnderAWindow", {.windowed = true, .weather = kStormy}},
        // Here a timer runs only after word of a loss.
        Scenario{"StormyOnALosslessLink", {.lossless = true, .weather = kStormy}},
        // With no retries allowed, any needless one fails the run.
        Scenario{"Lossless",
                 {.lossless = true,
                  .mtus_per_packet = 4,
                  .retry_count = 0,
                  .rnr_retry = 0,
                  .weather = kCrowded},
                 false},
        Scenario{"LosslessWithLateReceives",
                 {.lossless = true, .mtus_per_packet = 4, .retry_count = 0, .weather = kCrowded}}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace verbena::simulation
