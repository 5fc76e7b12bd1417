// One side of one connection (IBA 12.9), or of one lookup of a UD service. Messages and the time go
// in; messages, news and a deadline come out.
#pragma once

#include <rdma/rdma_cma.h>

#include <compare>
#include <memory>

#include "core/clock.h"
#include "core/result.h"
#include "wire/cm.h"

namespace verbena::cm {

class Exchange;

// The two ends of a connection. Messages to a process on this machine are lost only to faults.
struct Peer {
  wire::Gid local{};
  wire::Gid remote{};
  std::uint32_t slot = 0;  // 0 for another machine.

  [[nodiscard]] bool is_remote() const { return slot == 0; }
  bool operator==(const Peer&) const = default;
  auto operator<=>(const Peer&) const = default;
};

struct News {
  rdma_cm_event_type type;
  int status = 0;
  const wire::CmMessage* message = nullptr;  // That brought it, if it has anything for the program.
  Error reason;                              // Its code is 0 if all is well.
};

// As Linux's, which waits 16 times for 4.3 s.
inline constexpr std::uint8_t kResponseTime = 20;
inline constexpr std::uint8_t kMaxResends = 15;
constexpr Nanoseconds duration_of(std::uint8_t exponent) { return Nanoseconds{4096} << exponent; }
inline constexpr Nanoseconds kPatience = (kMaxResends + 1) * duration_of(kResponseTime);
// An adapter takes milliseconds to reach a port, and programs come to rely on that: a server tells
// its client to go ahead, and only then listens. So "no listener" is believed only after this long.
inline constexpr Nanoseconds kListenerGrace = 250 * kMillisecond;

class Connection {
 public:
  enum class State : std::uint8_t {
    kRequestSent,
    kRequestReceived,
    kReplySent,
    kReplyReceived,
    kEstablished,
    kDisconnectSent,
    kDisconnectReceived,
    kTimeWait,
    kClosed,
  };

  class Owner {
   public:
    // It must not call back into the exchange.
    virtual void hear(const News& news) = 0;

   protected:
    ~Owner() = default;
  };

  // How a request that is never sent will end: rejected with `status`, or with 0 timed out.
  struct Doom {
    Nanoseconds time;
    std::uint16_t status;
    Error reason;
  };

  Connection(Exchange& exchange, std::uint32_t id, const Peer& peer, const wire::CmMessage& request,
             State state);

  [[nodiscard]] State state() const { return state_; }
  [[nodiscard]] const Peer& peer() const { return peer_; }
  [[nodiscard]] bool is_passive() const { return passive_; }
  [[nodiscard]] bool is_lookup() const { return request_.kind == wire::CmKind::kLookup; }
  [[nodiscard]] const wire::CmMessage& request() const { return request_; }
  // Null until one has been sent or received.
  [[nodiscard]] const wire::CmMessage* reply() const { return has_reply_ ? &reply_ : nullptr; }
  void set_owner(Owner& owner) { owner_ = &owner; }

  // --- The program's steps. Each message's kind and ids are filled in here. ---
  void accept(wire::CmMessage reply);   // In kRequestReceived.
  void reject(wire::CmMessage reject);  // In kRequestReceived or kReplyReceived.
  void establish();                     // In kReplyReceived.
  void note_traffic();                  // In kReplySent: a packet has shown that the peer is ready.
  void disconnect();                    // In any state.
  // Ends it as its state demands. The caller may not use it again.
  void release();

 private:
  friend class Exchange;

  void start();
  void receive(const wire::CmMessage& message);
  void receive_request_again();
  bool waits_for_listener();
  void receive_reply(const wire::CmMessage& reply);
  void receive_reject(const wire::CmMessage& reject);
  void receive_disconnect(const wire::CmMessage& request);
  void on_deadline();
  void give_up();
  void meet_doom();
  // `status` is for a request that has had no answer.
  void lose_peer(std::uint16_t status, Error reason);

  [[nodiscard]] wire::CmMessage addressed(wire::CmKind kind, wire::CmMessage message = {}) const;
  [[nodiscard]] bool awaits_answer() const;
  void send(const wire::CmMessage& message);
  void send_receipt(std::uint8_t about);
  void send_timeout();
  void send_farewell();
  void enter(State state);
  void finish_disconnect(int status = 0, Error reason = {});
  void tell(const News& news);

  Exchange& exchange_;
  Owner* owner_ = nullptr;
  Peer peer_;
  std::uint32_t id_;
  std::uint32_t remote_id_;  // 0 until it is known.
  State state_;
  bool passive_;
  bool has_reply_ = false;
  bool was_refused_ = false;
  bool released_ = false;
  Nanoseconds deadline_ = kNoDeadline;
  Nanoseconds started_at_ = 0;
  Nanoseconds resend_interval_ = 0;
  Nanoseconds give_up_at_ = kNoDeadline;
  std::uint64_t disconnect_transaction_ = 0;
  std::unique_ptr<Doom> doom_;
  wire::CmMessage request_;
  wire::CmMessage reply_;
  wire::CmMessage last_sent_;
};

}  // namespace verbena::cm
