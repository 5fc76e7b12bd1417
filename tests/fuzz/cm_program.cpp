#include "fuzz/cm_program.h"

#include <fcntl.h>

#include <cstring>

#include "fuzz/machine.h"
#include "fuzz/targets.h"

namespace verbena::fuzz {
namespace {

struct Ipv4Address {
  explicit Ipv4Address(const wire::Gid& host) {
    std::memcpy(&address.sin_addr, &host[host.size() - sizeof(in_addr)], sizeof(in_addr));
  }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&address); }

  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(CmProgram::kPort)};
};

// Without a QP of the id's own, the program must take more of the steps itself.
rdma_conn_param offer(rdma_cm_id* id, Input& input) {
  ibv_qp_init_attr init{.cap = {1, 1, 1, 1, 0}, .qp_type = id->qp_type};
  if (!input.one_in(2) && id->qp == nullptr) rdma_create_qp(id, nullptr, &init);
  return {.responder_resources = 1, .initiator_depth = 1, .retry_count = 7, .qp_num = 0x123};
}

void check_path_leads_to_peer(rdma_cm_id* id) {
  ibv_qp_attr attributes{.qp_state = IBV_QPS_RTR};
  int mask = 0;
  if (rdma_init_qp_attr(id, &attributes, &mask) != 0 || (mask & IBV_QP_AV) == 0) return;
  const in_addr& peer = id->route.addr.dst_sin.sin_addr;
  insist(std::memcmp(&attributes.ah_attr.grh.dgid.raw[12], &peer, sizeof peer) == 0,
         "no message aims a QP at a third party");
}

}  // namespace

CmProgram::CmProgram(Input& input) : channel_(made(rdma_create_event_channel())) {
  fcntl(channel_->fd, F_SETFL, O_NONBLOCK);
  for (const rdma_port_space space : {RDMA_PS_TCP, RDMA_PS_UDP}) {
    rdma_cm_id* listener = create(space);
    Ipv4Address address(input.one_in(32) ? wire::Gid{} : kOwnHost);  // A wildcard is slow.
    insist(rdma_bind_addr(listener, address.get()) == 0 &&
               rdma_listen(listener, input.pick({0, 1, 2})) == 0,
           "the program can listen");
  }
}

CmProgram::~CmProgram() {
  for (const Id& each : ids_) rdma_destroy_ep(each.id);
  rdma_destroy_event_channel(channel_);
}

rdma_cm_id* CmProgram::create(rdma_port_space space) {
  rdma_cm_id* id = nullptr;
  insist(rdma_create_id(channel_, &id, nullptr, space) == 0, "the program can create an id");
  return ids_.emplace_back(Id{id}).id;
}

void CmProgram::connect(Input& input) {
  rdma_cm_id* id = create(input.pick({RDMA_PS_TCP, RDMA_PS_TCP, RDMA_PS_UDP}));
  insist(rdma_resolve_addr(id, nullptr, Ipv4Address(kPeerHost).get(), 1000) == 0,
         "the program can resolve an address");
  take_events(input);
  insist(rdma_resolve_route(id, 1000) == 0, "the program can resolve a route");
  take_events(input);
  rdma_conn_param parameters = offer(id, input);
  insist(rdma_connect(id, &parameters) == 0, "the program can connect");
}

void CmProgram::check(const rdma_cm_event& event) {
  const auto find = [&](rdma_cm_id* id) { return std::ranges::find(ids_, id, &Id::id); };
  if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    insist(find(event.listen_id) != ids_.end() && find(event.id) == ids_.end(),
           "a request comes to a live listener, with a new id");
    ids_.push_back({event.id});
  }
  const auto known = find(event.id);
  insist(known != ids_.end(), "an event is for a live id");
  const auto has_had = [&](rdma_cm_event_type type) { return (known->events >> type & 1) != 0; };
  insist(!has_had(event.event), "an id has no event twice");
  insist(event.event != RDMA_CM_EVENT_ESTABLISHED ||
             !(has_had(RDMA_CM_EVENT_REJECTED) || has_had(RDMA_CM_EVENT_UNREACHABLE) ||
               has_had(RDMA_CM_EVENT_DISCONNECTED)),
         "a connection that is over stays so");
  known->events |= 1U << event.event;
  const auto* data = static_cast<const char*>(event.param.conn.private_data);
  insist(data != nullptr || event.param.conn.private_data_len == 0, "private data is there");
  const std::vector<char> read_whole(data, data + event.param.conn.private_data_len);
  check_path_leads_to_peer(event.id);
}

void CmProgram::take_events(Input& input) {
  for (rdma_cm_event* event = nullptr; rdma_get_cm_event(channel_, &event) == 0;) {
    check(*event);
    rdma_cm_id* id = event->id;
    const rdma_cm_event_type type = event->event;
    rdma_ack_cm_event(event);
    if (type == RDMA_CM_EVENT_CONNECT_REQUEST && !input.one_in(2)) {
      rdma_conn_param parameters = offer(id, input);
      rdma_accept(id, input.one_in(2) ? nullptr : &parameters);
    }
  }
}

void CmProgram::call(Input& input) {
  if (ids_.empty()) return;
  const auto chosen = ids_.end() - 1 - input.below(ids_.size());
  rdma_cm_id* id = chosen->id;
  switch (input.below(6)) {
    case 0:
      rdma_disconnect(id);
      break;
    case 1:
      rdma_establish(id);
      break;
    case 2:
      rdma_notify(id, IBV_EVENT_COMM_EST);
      break;
    case 3:
      rdma_reject(id, nullptr, 0);
      break;
    case 4: {
      rdma_conn_param parameters = offer(id, input);
      rdma_accept(id, &parameters);
      break;
    }
    default:
      ids_.erase(chosen);
      rdma_destroy_ep(id);
  }
}

}  // namespace verbena::fuzz
