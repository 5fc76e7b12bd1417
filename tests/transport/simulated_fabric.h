// Two transport endpoints, joined by a fabric whose time and misfortunes are simulated.
#pragma once

#include <map>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "transport/shortcuts.h"

namespace verbena::simulation {

using wire::Operation;

// Each is a chance in a hundred.
struct Weather {
  unsigned lose = 0;
  unsigned repeat = 0;
  unsigned reorder = 0;
  unsigned outlast_timeout = 0;  // The packet arrives after its sender has given up on it.
  unsigned no_room = 0;
  unsigned wait_for_receive = 0;
};

struct Settings {
  wire::Service service = wire::Service::kRc;
  bool lossless = false;
  bool windowed = false;         // As between machines.
  unsigned mtus_per_packet = 1;  // The most: with a seed, each packet's limit is drawn anew.
  std::uint32_t first_psn = 100;
  std::uint8_t retry_count = 7;
  std::uint8_t rnr_retry = 7;
  std::uint8_t max_reads = 4;
  std::size_t memory_size = 1 << 14;
  std::uint32_t seed = 0;
  Weather weather;
};

inline constexpr std::uint32_t kMtu = 256;
inline constexpr Nanoseconds kLatency = kMicrosecond;
inline constexpr Nanoseconds kTimeout = Nanoseconds{4096} << 10;
inline constexpr Nanoseconds kRnrDelay = 640 * kMicrosecond;
inline constexpr std::uint32_t kQueueDepth = 32;
inline constexpr std::uint32_t kMaxPieces = 4;
inline constexpr std::uint32_t kMaxInline = 64;

// Bytes of a QP's memory. Its region is zero-based, so an offset is an address too.
struct Piece {
  std::uint64_t offset = 0;
  std::uint32_t length = 0;
};

struct Request {
  unsigned opcode = IBV_WR_SEND;
  std::vector<Piece> local;
  std::uint64_t remote = 0;
  std::uint64_t compare_add = 0;
  std::uint64_t swap = 0;
  std::uint32_t immediate = 0;
  unsigned flags = IBV_SEND_SIGNALED;
  bool wrong_lkey = false;
  bool wrong_rkey = false;
};

class SimulatedFabric;

class SimulatedQp {
 public:
  SimulatedQp(SimulatedFabric& fabric, std::uint32_t number, std::uint32_t peer_number);

  // Requests and receives each have wr_ids that count from 0.
  void post(const Request& request);
  void post_receive(const std::vector<Piece>& pieces);
  [[nodiscard]] bool can_post() { return !endpoint_.requester().queue().is_full(); }
  [[nodiscard]] bool can_post_receive() const { return !receives_.is_full(); }

  // Text travels from the upper half of one memory into buffers in the lower half of the other.
  void post_send(std::string_view text);
  void post_receives(unsigned count, std::uint32_t size = 1024);
  [[nodiscard]] std::vector<std::string> messages() const;

  [[nodiscard]] std::vector<ibv_wc_status> completion_statuses() const;
  [[nodiscard]] std::vector<ibv_wc_status> receive_statuses() const;
  [[nodiscard]] std::uint64_t word(std::uint64_t offset) const;
  [[nodiscard]] ibv_qp_state state() const { return endpoint_.connection().state; }
  [[nodiscard]] std::uint32_t key() const { return key_; }
  transport::Endpoint<SimulatedQp>& endpoint() { return endpoint_; }

  std::string memory;
  std::vector<ibv_wc> send_completions;
  std::vector<ibv_wc> receive_completions;
  std::vector<ibv_event_type> events;
  std::vector<std::string> reasons;
  unsigned timers_set = 0;
  bool link_is_full = false;  // Until SimulatedFabric::make_room().

  // --- transport::Host ---
  std::byte* reserve(const wire::Packet& packet, const wire::Routing* routing, std::size_t size);
  void commit();
  static Stores stores() { return Stores::kStreaming; }
  std::size_t max_payload();
  static bool can_route(const wire::Routing& /*routing*/, bool /*idle*/) { return true; }
  bool acknowledge(std::uint32_t psn);
  [[nodiscard]] bool is_lossless() const;
  transport::Congestion* congestion();
  void notify_drop(const wire::Packet& notice);
  transport::KeyTable& keys() { return keys_; }
  transport::DomainId domain_for(const wire::Routing* /*routing*/) { return this; }
  bool claim_receive(const wire::Routing* routing, transport::ClaimedReceive& receive);
  bool may_wait_for_receive();
  bool complete_send(const ibv_wc& completion, std::uint32_t slots);
  bool complete_receive(const ibv_wc& completion, std::uint32_t srq_number, bool solicited);
  template <class Use>
  bool use_receive(Use use) {
    return receives_.use_next(use);
  }
  void raise(ibv_event_type event) { events.push_back(event); }
  static void pass_marker(std::uint64_t /*address*/) {}
  std::uint32_t explain(const Error& error);
  transport::ResponseMemory& responses() { return responses_; }
  stats::QpRecord& record() { return record_; }
  [[nodiscard]] Nanoseconds now() const;
  void wake_at(Nanoseconds time);

  // As the software device does: by a shortcut if one will do.
  [[nodiscard]] bool receive(const wire::Arrival& arrival);
  void receive_ack(std::uint32_t psn);
  unsigned shortcuts_taken = 0;

 private:
  using Shortcuts = transport::Shortcuts<SimulatedQp>;
  [[nodiscard]] bool may_take_shortcut();
  [[nodiscard]] std::vector<ibv_sge> entries_for(const std::vector<Piece>& pieces) const;

  SimulatedFabric& fabric_;
  transport::KeyTable keys_;
  std::uint32_t key_ = 0;
  transport::ReceiveQueue receives_;
  transport::Congestion congestion_;
  transport::Endpoint<SimulatedQp> endpoint_{*this};
  wire::Packet reserved_;
  std::vector<std::byte> reserved_payload_;
  std::uint64_t requests_posted_ = 0;
  std::vector<std::uint64_t> receive_offsets_;  // By wr_id.
  std::uint64_t next_buffer_ = 0;
  std::uint64_t text_used_ = 0;
  stats::QpRecord record_{};
  transport::ResponseMemory responses_{};
};

class SimulatedFabric {
 public:
  explicit SimulatedFabric(const Settings& settings = {});

  std::array<SimulatedQp, 2>& pair() { return pair_; }
  [[nodiscard]] Nanoseconds now() const { return now_; }
  // From 0 to `bound` - 1, and the same for a seed with every standard library.
  std::uint32_t random(std::size_t bound) { return static_cast<std::uint32_t>(random_() % bound); }
  bool chance(unsigned percent) { return random(100) < percent; }

  // These befall the next packet of that operation, or a later one after `skip` others.
  void drop_next(Operation operation, unsigned skip = 0) { script(operation, skip, 0, 0); }
  void repeat_next(Operation operation, Nanoseconds after = 0) { script(operation, 0, 2, after); }
  void delay_next(Operation operation, Nanoseconds by) { script(operation, 0, 1, by); }
  void make_room(SimulatedQp& sender);

  // False once nothing is left to happen.
  bool step();
  void run_for(Nanoseconds duration);
  void run_until_idle();

  // All that the endpoints sent, whatever became of it.
  [[nodiscard]] std::vector<wire::Packet> sent(Operation operation) const;
  [[nodiscard]] std::vector<std::uint32_t> psns_sent(Operation operation) const;

 private:
  friend class SimulatedQp;

  struct Happening {
    enum class What : std::uint8_t { kPacket, kBareAck, kRoom, kTimer } what;
    SimulatedQp* at;
    wire::Packet packet;
    std::vector<std::byte> payload;
  };
  struct Fate {
    unsigned copies;
    Nanoseconds delay;  // Of the last copy.
  };

  SimulatedQp& peer_of(const SimulatedQp& qp) { return pair_[&qp == pair_.data() ? 1 : 0]; }
  void script(Operation operation, unsigned skip, unsigned copies, Nanoseconds delay);
  Fate fate_of(const wire::Packet& packet);
  void carry(SimulatedQp& from, const wire::Packet& packet, const std::vector<std::byte>& payload);
  Fate launch(const SimulatedQp& from, const wire::Packet& packet,
              const std::vector<std::byte>& payload);

  Settings settings_;
  std::mt19937 random_;
  Nanoseconds now_ = 0;
  std::multimap<Nanoseconds, Happening> future_;  // Equal times keep their order.
  std::vector<wire::Packet> sent_;
  std::map<Operation, std::size_t> counts_;
  std::map<std::pair<Operation, std::size_t>, Fate> scripted_;
  std::map<std::tuple<std::uint32_t, Operation, std::uint32_t>, unsigned> harm_done_;
  std::map<const SimulatedQp*, Nanoseconds> held_until_;
  std::array<SimulatedQp, 2> pair_;
};

}  // namespace verbena::simulation
