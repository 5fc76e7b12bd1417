// Between an id's calls and events, and the messages of its connection.
#include <netinet/in.h>

#include <algorithm>

#include "cm/soft/routes.h"
#include "cm/soft/soft_id.h"
#include "wire/grh.h"

namespace verbena::cm {
namespace {

using wire::CmKind;
using wire::CmMessage;
using Step = Connection::State;

// A REQ's transport service type, and the extension that means XRC.
constexpr std::uint8_t kTransportUc = 1;
constexpr std::uint8_t kTransportExtended = 3;
constexpr std::uint8_t kExtendedXrc = 1;
constexpr std::uint16_t kPermissiveLid = 0xffff;
constexpr std::uint8_t kTargetAckDelay = 15;

// The peer's depth is what we must answer, and the reverse.
void describe_message(Event& event, const CmMessage& message) {
  if (message.kind == CmKind::kRequest || message.kind == CmKind::kReply) {
    event.param.conn = {.responder_resources = message.initiator_depth,
                        .initiator_depth = message.responder_resources,
                        .flow_control = message.flow_control,
                        .retry_count = message.retry_count,
                        .rnr_retry_count = message.rnr_retry_count,
                        .srq = message.srq,
                        .qp_num = message.qp_number | message.xrc_target};
    event.ece = {message.vendor_id, message.vendor_options};
  }
  const std::span data(message.private_data.data(), wire::private_data_size(message.kind));
  event.set_private_data(
      data.subspan(wire::opens_exchange(message.kind) ? wire::kCmAddressesSize : 0));
}

// What a REQ and a REP have in common.
CmMessage message_with(CmKind kind, const Offer& offer, std::uint32_t psn, std::uint64_t guid) {
  const rdma_conn_param& param = offer.param;
  return {.kind = kind,
          .ca_guid = guid,
          .vendor_id = offer.ece.vendor_id,
          .vendor_options = offer.ece.options,
          .qp_number = param.qp_num & wire::kQpNumberMask,
          .psn = psn,
          .responder_resources = param.responder_resources,
          .initiator_depth = param.initiator_depth,
          .flow_control = param.flow_control != 0 ? std::uint8_t{1} : std::uint8_t{0},
          .rnr_retry_count = std::min<std::uint8_t>(param.rnr_retry_count, 7),
          .srq = param.srq != 0 ? std::uint8_t{1} : std::uint8_t{0}};
}

Result<void> fill_private_data(CmMessage& message, const void* data, std::size_t size) {
  const std::size_t offset = wire::opens_exchange(message.kind) ? wire::kCmAddressesSize : 0;
  const std::size_t limit = wire::private_data_size(message.kind) - offset;
  if (size > limit) {
    return fail(EINVAL, "private_data_len is {}, but this message has room for {}", size, limit);
  }
  std::copy_n(static_cast<const std::uint8_t*>(data), size, &message.private_data[offset]);
  return {};
}

}  // namespace

bool SoftId::takes_transport_of(const CmMessage& request) const {
  if (request.kind == CmKind::kLookup) return is_datagram();
  if (request.transport == kTransportExtended) {
    return request.extended_transport == kExtendedXrc && type_ == IBV_QPT_XRC_RECV;
  }
  return request.transport == kTransportUc ? type_ == IBV_QPT_UC
                                           : request.transport == 0 && type_ == IBV_QPT_RC;
}

void SoftId::announce(Connection& connection) {
  const soft::SoftDevice& device = manager_.device();
  const Peer& peer = connection.peer();
  const CmMessage& request = connection.request();
  auto event = std::make_unique<Event>(RDMA_CM_EVENT_CONNECT_REQUEST);
  describe_message(*event, request);
  auto child =
      std::make_unique<SoftId>(manager_, nullptr, static_cast<rdma_port_space>(space_), type_);
  child->stage_ = Stage::kConnecting;
  child->has_device_ = true;
  child->source_ = scoped_address(device, peer.local, source_.port());
  child->destination_ = scoped_address(
      device, peer.remote, wire::get_addresses(request).value_or(wire::CmAddresses{}).source_port);
  // From the packet's addresses and never the message's, so that no peer can aim a QP at another.
  ibv_sa_path_rec path = path_between(device, peer.local, peer.remote, request.traffic_class);
  if (!connection.is_lookup()) path.mtu = request.mtu;
  path.flow_label = htonl(request.flow_label);
  child->path_ = path;
  child->psn_ = manager_.random_psn();
  child->awaits_program_ = true;
  child->backlog_ = backlog_;
  --backlog_->room;
  child->connection_ = &connection;
  connection.set_owner(*child);
  event->newcomer = std::move(child);
  recipient_->deliver(std::move(event));
}

CmMessage SoftId::make_request(const Offer& offer, const ibv_sa_path_rec& path) const {
  const soft::SoftDevice& device = manager_.device();
  CmMessage request{.kind = CmKind::kLookup};
  if (!is_datagram()) {
    request = message_with(CmKind::kRequest, offer, psn_, manager_.exchange().guid());
    if (type_ == IBV_QPT_UC) request.transport = kTransportUc;
    if (type_ == IBV_QPT_XRC_SEND) {
      request.transport = kTransportExtended;
      request.extended_transport = kExtendedXrc;
    }
    request.retry_count = std::min<std::uint8_t>(offer.param.retry_count, 7);
    request.remote_response_time = request.local_response_time = kResponseTime;
    request.max_resends = kMaxResends;
    request.ack_timeout = kPacketLifeTime + 1;  // There and back.
    request.local_gid = std::to_array(path.sgid.raw);
    request.remote_gid = std::to_array(path.dgid.raw);
    request.local_lid = request.remote_lid = device.is_roce() ? kPermissiveLid : device.lid();
    request.mtu = path.mtu;
    request.traffic_class = path.traffic_class;
    request.hop_limit = path.hop_limit;
  }
  request.pkey = 0xffff;
  request.service_id = service_id(space_, destination_.port());
  wire::put_addresses(request, {source_.gid(), destination_.gid(), source_.port()});
  return request;
}

Result<void> SoftId::connect(const Offer& offer) {
  const std::scoped_lock locked(manager_.mutex());
  if (stage_ != Stage::kRouted || !path_) return check_stage(Stage::kRouted);
  psn_ = manager_.random_psn();
  CmMessage request = make_request(offer, *path_);
  VERBENA_TRY(fill_private_data(request, offer.param.private_data, offer.param.private_data_len));
  Peer peer{source_.gid(), destination_.gid()};
  if (wire::is_multicast(peer.remote)) return fail(EINVAL, "a group is joined, not connected to");
  if (manager_.device().is_local(peer.remote)) {
    Result<std::uint32_t> holder = manager_.reach_holder(space_, destination_);
    if (!holder) return pass_on(holder);
    peer.slot = *holder;
  } else if (type_ == IBV_QPT_XRC_SEND) {
    return soft::refuse_remote_xrc();
  }
  connection_ = &manager_.exchange().open(
      peer, request, *this,
      fault::in_use() ? manager_.faults().judge_connect(destination_.text()) : std::nullopt);
  stage_ = Stage::kConnecting;
  return {};
}

Failure SoftId::refuse_step(const char* needs) const {
  if (connection_ != nullptr && connection_->state() == Step::kClosed) {
    return fail(EINVAL, "the connection with {} is over", destination_.text());
  }
  return fail(EINVAL, "this is for an id that has just had {}", needs);
}

Result<void> SoftId::accept(const Offer& offer) {
  const std::scoped_lock locked(manager_.mutex());
  if (!awaits_program_) return refuse_step("RDMA_CM_EVENT_CONNECT_REQUEST");
  CmMessage reply = message_with(is_datagram() ? CmKind::kLookupReply : CmKind::kReply, offer, psn_,
                                 manager_.exchange().guid());
  VERBENA_TRY(fill_private_data(reply, offer.param.private_data, offer.param.private_data_len));
  reply.qkey = is_datagram() ? RDMA_UDP_QKEY : 0;
  reply.ack_timeout = kTargetAckDelay;
  if (type_ == IBV_QPT_XRC_RECV) {
    reply.xrc_target = std::exchange(reply.qp_number, 0);
    reply.srq = 1;
  }
  awaits_program_ = false;
  if (connection_->state() == Step::kRequestReceived) {
    connection_->accept(reply);
  } else if (held_event_ != nullptr && !is_datagram()) {
    recipient_->deliver(std::move(held_event_));
  }
  return {};
}

Result<void> SoftId::reject(std::span<const std::uint8_t> data, std::uint8_t reason) {
  const std::scoped_lock locked(manager_.mutex());
  if (!awaits_program_ &&
      (connection_ == nullptr || connection_->state() != Step::kReplyReceived)) {
    return refuse_step("RDMA_CM_EVENT_CONNECT_REQUEST or RDMA_CM_EVENT_CONNECT_RESPONSE");
  }
  CmMessage refusal{.kind = is_datagram() ? CmKind::kLookupReply : CmKind::kReject,
                    .status = reason};
  VERBENA_TRY(fill_private_data(refusal, data.data(), data.size()));
  awaits_program_ = false;
  if (connection_->state() != Step::kClosed) connection_->reject(refusal);
  return {};
}

Result<void> SoftId::establish() {
  const std::scoped_lock locked(manager_.mutex());
  if (connection_ == nullptr || connection_->state() != Step::kReplyReceived) {
    return refuse_step("RDMA_CM_EVENT_CONNECT_RESPONSE");
  }
  connection_->establish();
  return {};
}

Result<void> SoftId::notify(unsigned event) {
  if (event != IBV_EVENT_COMM_EST)
    return fail(EINVAL, "only IBV_EVENT_COMM_EST means anything here");
  const std::scoped_lock locked(manager_.mutex());
  if (connection_ != nullptr && connection_->state() == Step::kEstablished) {
    return with_voice(Voice::kNever, fail(EISCONN, "the connection is established already"));
  }
  if (connection_ == nullptr || connection_->state() != Step::kReplySent) {
    return refuse_step("rdma_accept called on it");
  }
  connection_->note_traffic();
  return {};
}

Result<void> SoftId::disconnect() {
  const std::scoped_lock locked(manager_.mutex());
  if (connection_ == nullptr) return fail(EINVAL, "the id was never connected");
  connection_->disconnect();
  return {};
}

void SoftId::hear(const News& news) {
  auto event = std::make_unique<Event>(news.type, news.status);
  if (news.message != nullptr) describe_message(*event, *news.message);
  if (news.type == RDMA_CM_EVENT_ESTABLISHED && news.message != nullptr && path_) {
    event->param.ud.ah_attr = address_vector(manager_.device(), *path_);
    event->param.ud.qp_num = news.message->qp_number;
    event->param.ud.qkey = news.message->qkey;
  }
  if (news.reason.code != 0) {
    const Peer& peer = connection_->peer();
    event->reason = news.reason;
    event->reason.reason = peer.is_remote()
                               ? text("{}: {}", destination_.text(), news.reason.reason)
                               : text("{} in fabric {}: {}", destination_.text(),
                                      quote(manager_.device().config().fabric), news.reason.reason);
  }
  if (awaits_program_) {
    held_event_ = std::move(event);
  } else {
    recipient_->deliver(std::move(event));
  }
}

}  // namespace verbena::cm
