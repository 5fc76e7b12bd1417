// An id of the software device. soft_id.cpp has its addresses, handshake.cpp its connection,
// backlog.cpp the requests that wait, and qp_attributes.cpp what its QP is to be told.
#pragma once

#include "cm/back_end.h"
#include "cm/soft/manager.h"

namespace verbena::cm {

class SoftId final : public BackEnd, Connection::Owner {
 public:
  SoftId(SoftManager& manager, Recipient* recipient, rdma_port_space space, ibv_qp_type type);
  ~SoftId() override;

  Result<void> report_to(Recipient& recipient) override;
  Result<void> set_option(int level, int name, std::span<const std::byte> value) override;
  Result<Whereabouts> whereabouts() override;
  Result<QpAttributes> qp_attributes(ibv_qp_state state) override;
  Result<void> bind(const Address& address) override;
  Result<void> listen(int backlog) override;
  Result<void> resolve_address(const Address& source, const Address& destination,
                               int timeout_ms) override;
  Result<void> resolve_route(int timeout_ms) override;
  Result<void> connect(const Offer& offer) override;
  Result<void> accept(const Offer& offer) override;
  Result<void> reject(std::span<const std::uint8_t> data, std::uint8_t reason) override;
  Result<void> establish() override;
  Result<void> notify(unsigned event) override;
  Result<void> disconnect() override;
  Result<void> join(const Address& group, std::uint32_t flags, std::uint64_t membership) override;
  Result<void> leave(std::uint64_t /*membership*/) override { return {}; }

  // --- For the manager, of a listener, under its mutex. ---
  [[nodiscard]] bool takes_transport_of(const wire::CmMessage& request) const;
  // False if there is no room for it.
  bool take_request(Connection& connection);

 private:
  enum class Stage : std::uint8_t { kIdle, kBound, kListening, kResolved, kRouted, kConnecting };
  // A listener's requests that the program has not taken. Those ids share it.
  struct Backlog {
    SoftId* listener;  // Null once it has gone.
    std::size_t room;  // For more events.
    std::deque<Connection*> waiting;
  };

  [[nodiscard]] bool is_datagram() const { return type_ == IBV_QPT_UD; }
  [[nodiscard]] Result<void> check_stage(Stage needed) const;
  Result<void> take_port(const Address& address, bool is_outgoing);
  void announce(Connection& connection);
  void leave_backlog();
  [[nodiscard]] wire::CmMessage make_request(const Offer& offer, const ibv_sa_path_rec& path) const;
  [[nodiscard]] Failure refuse_step(const char* needs) const;
  void hear(const News& news) override;

  SoftManager& manager_;
  Recipient* recipient_;  // Null until the program takes the request that made this id.
  std::uint16_t space_;
  ibv_qp_type type_;
  Stage stage_ = Stage::kIdle;
  bool has_device_ = false;
  Address source_;
  Address destination_;
  std::optional<ibv_sa_path_rec> path_;
  Ports::Binding* binding_ = nullptr;
  std::shared_ptr<Backlog> backlog_;
  Connection* connection_ = nullptr;
  std::uint32_t psn_ = 0;  // The first that its QP expects.
  // As with the kernel, a passive id has no event before it is accepted: until then its context is
  // the listener's, and programs would take the event for the listener's.
  bool awaits_program_ = false;
  std::unique_ptr<Event> held_event_;

  std::uint8_t traffic_class_ = 0;
  bool reuses_address_ = false;
  bool one_family_ = false;
  std::optional<std::uint8_t> ack_timeout_;
};

}  // namespace verbena::cm
