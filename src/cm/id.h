// An rdma_cm_id: what every back end has in common. id.cpp has its life and events, id_address.cpp
// binding and resolving, id_connection.cpp the handshake, id_multicast.cpp its groups, and
// id_queues.cpp its verbs objects.
#pragma once

#include <map>
#include <optional>

#include "cm/addrinfo.h"
#include "cm/back_end.h"
#include "cm/channel.h"

namespace verbena::cm {

class Id final : public rdma_cm_id, public Recipient {
 public:
  // Without a channel, it is synchronous.
  static Result<std::unique_ptr<Id>> make(rdma_event_channel* event_channel, void* user_context,
                                          unsigned space, unsigned type);
  // Waits until its events are acknowledged.
  ~Id();
  Id(const Id&) = delete;
  Id& operator=(const Id&) = delete;

  // Refuses one that a fork has left to the parent.
  [[nodiscard]] Result<void> check_usable() const;

  void deliver(std::unique_ptr<Event> report) override;
  std::shared_ptr<Inbox> inbox() override;
  // The channel's next event, with all done that must precede the program's seeing it.
  static Result<Event*> next_event(Channel& source);
  static Result<void> acknowledge(Event& taken);
  Result<void> migrate(rdma_event_channel* target);
  Result<void> write_event(int status, std::uint64_t argument);

  Result<void> set_option(int level, int name, std::span<const std::byte> value);
  Result<void> bind(const Address& address);
  Result<void> listen(int backlog);
  Result<void> resolve_address(const Address& source, const Address& destination, int timeout_ms);
  Result<void> resolve_route(int timeout_ms);
  Result<void> resolve_addrinfo(const char* node, const char* service, const rdma_addrinfo* hints);
  Result<rdma_addrinfo*> take_addrinfo();

  Result<void> connect(const rdma_conn_param* param);
  Result<void> accept(const rdma_conn_param* param);
  Result<void> reject(std::span<const std::uint8_t> data, std::uint8_t reason);
  Result<void> establish();
  Result<void> notify(unsigned qp_event);
  Result<void> disconnect();
  Result<void> join(const Address& group, std::uint32_t flags, void* user_context);
  Result<void> leave(const Address& group);
  Result<QpAttributes> qp_attributes(unsigned state);
  Result<void> set_local_ece(const ibv_ece& ece);
  [[nodiscard]] Result<ibv_ece> remote_ece() const;

  Result<void> create_qp(ibv_qp_init_attr_ex& attr);
  Result<void> create_qp(ibv_pd* domain, ibv_qp_init_attr& attr);
  Result<void> destroy_qp();
  Result<void> create_srq(ibv_srq_init_attr_ex& attr);
  Result<void> create_srq(ibv_pd* domain, ibv_srq_init_attr& attr);
  Result<void> destroy_srq();

  static Result<std::unique_ptr<Id>> make_endpoint(const rdma_addrinfo& info, ibv_pd* domain,
                                                   ibv_qp_init_attr* attr);
  Result<Id*> next_request();

 private:
  enum Side : std::uint8_t { kSoft, kKernel };
  struct Membership {
    Address group;
    std::uint32_t flags;
    void* context;
    std::optional<std::pair<ibv_gid, std::uint16_t>> attached;  // The QP's GID and LID.
  };

  Id(Channel& event_channel, std::shared_ptr<Inbox> inbox);
  [[nodiscard]] bool is_synchronous() const { return own_channel_ != nullptr; }
  [[nodiscard]] bool is_datagram() const { return qp_type == IBV_QPT_UD; }
  // Starts something that ends in an event, for which a synchronous id waits. Another id is not
  // touched afterwards: the event may have led some thread to destroy it.
  template <class Start>
  Result<void> run(Start start) {
    const bool waits = is_synchronous();
    VERBENA_TRY(start());
    return waits ? await_event() : Result<void>();
  }
  Result<void> await_event();
  void acknowledge_held_event();
  // Each is false if the program is not to see the event.
  bool prepare(Event& taken);
  bool prepare_request(Event& request);
  bool prepare_membership(Event& joined);
  void prepare_response(Event& response);

  // The one that its address has picked.
  Result<BackEnd*> back_end();
  Result<std::unique_ptr<BackEnd>> open_back_end(Side side);
  Result<std::unique_ptr<BackEnd>> bind_on(Side side, const Address& address);
  Side side_for(const Address& source, const Address& destination);
  Result<void> learn_whereabouts();
  [[nodiscard]] Result<void> check_device() const;

  Result<Offer> make_offer(const rdma_conn_param* param, std::uint8_t usual_responder_resources,
                           std::uint8_t usual_initiator_depth);
  Result<void> move_qp(ibv_qp* queue_pair, ibv_qp_state state, const Offer* offer = nullptr);
  Result<void> start_qp(const Offer* offer);
  Result<void> stop_qp(ibv_qp_state state = IBV_QPS_ERR);
  void detach_qp(Membership& membership);  // Under memberships_mutex_.
  Result<void> settle_qp_handles(ibv_qp_init_attr_ex& attr);
  Result<void> create_completion_queues(std::uint32_t sends, std::uint32_t receives);
  void destroy_completion_queues();

  Services& services_;
  std::unique_ptr<Channel> own_channel_;
  const std::shared_ptr<EventCount> events_ = std::make_shared<EventCount>();
  // By Side, while that is still to be chosen. Only a wildcard address has both.
  std::array<std::unique_ptr<BackEnd>, 2> back_ends_;
  std::map<int, std::vector<std::byte>> options_;  // For a back end that is opened later.
  OpenDevice* device_ = nullptr;
  std::vector<ibv_sa_path_rec> paths_;
  rdma_conn_param requested_{};  // By the peer of a passive id.
  ibv_ece local_ece_{};
  ibv_ece remote_ece_{};
  bool failed_to_connect_ = false;
  std::optional<ibv_qp_init_attr> request_qp_attr_;  // A listening endpoint's, for each request.

  SpinLock lock_;  // For the rest; taken after a back end's lock and before an inbox's.
  std::shared_ptr<Inbox> inbox_;
  bool closing_ = false;
  std::vector<std::unique_ptr<Event>> unwanted_;  // To be freed under no back end's lock.
  OwnedAddrinfo resolved_;

  std::mutex memberships_mutex_;  // Taken before any of a QP's or a back end's.
  std::map<std::uint64_t, Membership> memberships_;
  std::uint64_t last_membership_ = 0;
};

inline Id& id_of(rdma_cm_id* id) { return static_cast<Id&>(*id); }

}  // namespace verbena::cm
