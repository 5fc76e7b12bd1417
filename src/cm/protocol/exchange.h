// All of one process's connections: which one a message is for, whose deadline is next, and which
// peers are still there. It owns no socket, clock or lock, and trusts no message.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <unordered_map>

#include "cm/protocol/connection.h"

namespace verbena::cm {

// A communication id starts with its process's slot, so that any process can pass a message on.
inline constexpr unsigned kSerialBits = 22;
constexpr std::uint32_t slot_in(std::uint32_t id) { return id >> kSerialBits; }

inline constexpr Nanoseconds kProbeInterval = kSecond;

class Exchange {
 public:
  class Host {
   public:
    virtual Nanoseconds now() = 0;
    // It must not deliver to this exchange before it returns.
    virtual void send(const Peer& peer, const wire::CmBytes& bytes) = 0;
    // Asks for a call of on_timer(). An earlier request still stands.
    virtual void wake_at(Nanoseconds deadline) = 0;
    // The process of this machine that a request should go to now.
    virtual std::uint32_t locate(const Peer& peer, const wire::CmMessage& request) = 0;
    // A new request, which the host must release in time. False forgets it, and the peer resends.
    virtual bool admit(Connection& connection) = 0;

   protected:
    ~Host() = default;
  };

  // What a message was. Repeats and late ones make strays in the ordinary course of things.
  enum class Fit : std::uint8_t {
    kTaken,        // Or answered, although it was for no connection.
    kStray,        // For no connection, and dropped.
    kWrongSource,  // It names a connection that is with another address.
  };

  Exchange(Host& host, std::uint32_t slot, std::uint64_t guid, std::uint64_t random);

  [[nodiscard]] std::uint64_t guid() const { return guid_; }
  [[nodiscard]] std::size_t size() const { return connections_.size(); }

  // Sends a REQ or a SIDR_REQ. The caller must release the connection in time.
  Connection& open(const Peer& peer, const wire::CmMessage& request, Connection::Owner& owner,
                   std::optional<Connection::Doom> doom = std::nullopt);

  // Whether a request has been here before.
  [[nodiscard]] bool knows(const Peer& peer, const wire::CmMessage& request) const;
  Fit receive(const Peer& peer, const wire::CmMessage& message);
  void on_timer();
  void peer_ended(std::uint32_t slot);
  void port_closed(const wire::Gid& remote);
  // From now on, messages within this machine are resent like any others.
  void expect_loss();
  // Tells other machines that this process is ending.
  void say_goodbye();

 private:
  friend class Connection;
  using RequestKey = std::pair<Peer, std::uint32_t>;  // With the requester's id.
  using ProcessKey = std::pair<wire::Gid, std::uint32_t>;
  // The connections with one Verbena process on another machine, which are probed in turn.
  struct Watch {
    std::set<std::uint32_t> ids;
    std::uint32_t last_probed = 0;
  };

  Nanoseconds now() { return host_.now(); }
  [[nodiscard]] bool may_lose(const Peer& peer) const { return peer.is_remote() || expects_loss_; }
  std::uint64_t next_transaction() { return ++transaction_; }
  std::uint32_t locate(const Connection& connection) {
    return host_.locate(connection.peer(), connection.request());
  }
  void send(const Peer& peer, const wire::CmMessage& message);
  // After each change of a connection's state or deadline.
  void reschedule(Connection& connection, Nanoseconds deadline);
  // Frees it if nothing needs it any more.
  void sweep(Connection& connection);

  Connection& add(const Peer& peer, const wire::CmMessage& request, Connection::State state);
  // By value, since the caller's copy lies in what is erased.
  void forget(std::uint32_t id) { connections_.erase(id); }
  void receive_request(const Peer& peer, const wire::CmMessage& request);
  Connection* addressee(const Peer& peer, const wire::CmMessage& message);
  Fit answer_stray(const Peer& peer, const wire::CmMessage& message);
  void remember_answer(const RequestKey& key, const wire::CmMessage& answer);
  void lose_peers(auto is_lost, std::uint16_t status, const Error& reason);
  void update_watch(const Connection& connection);
  void probe(Watch& watch);
  void wake_by(Nanoseconds deadline);

  Host& host_;
  std::uint32_t slot_;
  std::uint64_t guid_;
  std::uint32_t serial_;
  std::uint32_t stride_;
  std::uint64_t transaction_;
  bool expects_loss_ = false;
  std::unordered_map<std::uint32_t, Connection> connections_;
  std::map<RequestKey, std::uint32_t> passive_ids_;
  std::set<std::pair<Nanoseconds, std::uint32_t>> deadlines_;
  std::map<ProcessKey, Watch> watches_;
  Nanoseconds next_probe_ = kNoDeadline;
  Nanoseconds wake_time_ = kNoDeadline;
  // What the latest requests that are over were told, so that a repeat is not taken for a new one.
  std::map<RequestKey, wire::CmMessage> answers_;
  std::deque<RequestKey> answer_order_;
};

}  // namespace verbena::cm
