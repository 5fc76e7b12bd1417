// The program whose device is under test. It is correct: it posts, polls and changes states as the
// input says, and checks every completion against what it posted.
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "fuzz/guarded_memory.h"
#include "fuzz/input.h"
#include "support/connection.h"
#include "support/request.h"
#include "wire/packet.h"

namespace verbena::fuzz {

class Program {
 public:
  static constexpr std::size_t kQpCount = 2;

  struct Posted {
    std::uint64_t id = 0;
    bool signalled = true;
    std::vector<ibv_sge> lent;
  };
  struct Qp {
    ibv_qp* qp = nullptr;
    test::Connection settings;  // Both directions start at its PSN.
    std::uint32_t peer_qp = 0;
    std::uint32_t lives = 0;  // How often it has been brought up.
    std::deque<Posted> sends;
    std::deque<Posted> receives;
  };
  // Where the QPs' peers are. Their numbers count up from `first_qp`.
  struct PeerPlace {
    wire::Gid host;
    std::uint32_t first_qp;
  };

  Program(GuardedMemory& memory, const PeerPlace& peer, Input& input);
  // Checks that all requests complete, and then the memory.
  ~Program();
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  [[nodiscard]] const GuardedMemory& memory() const { return memory_; }
  [[nodiscard]] const Qp& qp(std::size_t index) const { return qps_.at(index); }
  [[nodiscard]] std::uint32_t window_key() const { return window_key_; }
  [[nodiscard]] std::uint32_t xrc_srq_number() const { return xrc_srq_number_; }

  void post_send(Input& input);
  void post_receive(Input& input);
  void poll();
  // Whatever a program does more seldom.
  void manage(Input& input);

 private:
  void create(Qp& each, Input& input);
  void create_xrc_srq();
  void connect(Qp& each, ibv_qp_state state);
  void reset(Qp& each);
  std::vector<ibv_sge> borrow(std::uint32_t size, unsigned pieces);
  void describe_bind(ibv_send_wr& wr);
  static void post(Qp& each, ibv_send_wr& wr, const std::vector<ibv_sge>& lent);
  void check(const ibv_wc& completion);
  void retire(std::deque<Posted>& queue, std::size_t count);
  void take_events();

  GuardedMemory& memory_;
  ibv_ah_attr path_;
  ibv_cq* cq_ = nullptr;
  bool has_overrun_ = false;
  ibv_ah* ah_ = nullptr;
  ibv_mw* window_ = nullptr;
  std::uint32_t window_key_ = 0;
  ibv_srq* srq_ = nullptr;
  ibv_xrcd* xrcd_ = nullptr;
  ibv_srq* xrc_srq_ = nullptr;
  std::uint32_t xrc_srq_number_ = 0;
  std::map<std::uint64_t, Posted> shared_receives_;
  std::array<Qp, kQpCount> qps_;
  std::uint64_t last_id_ = 0;
};

}  // namespace verbena::fuzz
