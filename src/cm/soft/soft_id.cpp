#include "cm/soft/soft_id.h"

#include <netinet/in.h>

#include <algorithm>
#include <bit>

#include "cm/soft/routes.h"
#include "wire/grh.h"

namespace verbena::cm {
namespace {

Address loopback_like(const Address& address) {
  const in_addr_t ipv4 = htonl(INADDR_LOOPBACK);
  return {wire::is_ipv4(address.gid()) ? wire::ipv4_gid(&ipv4)
                                       : std::bit_cast<wire::Gid>(in6addr_loopback),
          address.port()};
}

}  // namespace

SoftId::SoftId(SoftManager& manager, Recipient* recipient, rdma_port_space space, ibv_qp_type type)
    : manager_(manager),
      recipient_(recipient),
      space_(static_cast<std::uint16_t>(space)),
      type_(type) {}

SoftId::~SoftId() {
  const std::scoped_lock locked(manager_.mutex());
  try {
    if (binding_ != nullptr) manager_.ports().release(*binding_);
    if (stage_ == Stage::kListening) {
      backlog_->listener = nullptr;
      for (Connection* waiting : std::exchange(backlog_->waiting, {})) waiting->release();
    }
    if (connection_ != nullptr) connection_->release();
    leave_backlog();
  } catch (const std::bad_alloc&) {
    report("rdma_destroy_id", ENOMEM, "out of memory; the peer may not have been told");
  }
}

Result<void> SoftId::report_to(Recipient& recipient) {
  const std::scoped_lock locked(manager_.mutex());
  recipient_ = &recipient;
  leave_backlog();
  return {};
}

Result<void> SoftId::set_option(int level, int name, std::span<const std::byte> value) {
  if (level != RDMA_OPTION_ID) {
    return fail(EINVAL, "the software device takes no path; call rdma_resolve_route");
  }
  const std::scoped_lock locked(manager_.mutex());
  const bool is_on = std::ranges::any_of(value, [](std::byte each) { return each != std::byte{}; });
  const auto byte = static_cast<std::uint8_t>(value[0]);
  if (name == RDMA_OPTION_ID_TOS) {
    traffic_class_ = byte;
  } else if (name == RDMA_OPTION_ID_ACK_TIMEOUT) {
    if (is_datagram()) return fail(EINVAL, "datagrams have no ACK timeout");
    if (byte > 31) return fail(EINVAL, "the ACK timeout is {}, but the largest is 31", byte);
    ack_timeout_ = byte;
  } else if (stage_ == Stage::kListening ||
             (name == RDMA_OPTION_ID_AFONLY && stage_ > Stage::kBound)) {
    return fail(EINVAL, "it is too late for this option; set it before rdma_bind_addr");
  } else {
    (name == RDMA_OPTION_ID_AFONLY ? one_family_ : reuses_address_) = is_on;
  }
  return {};
}

Result<Whereabouts> SoftId::whereabouts() {
  const std::scoped_lock locked(manager_.mutex());
  Whereabouts found{source_, destination_};
  if (!has_device_) return found;
  found.device = &manager_.device();
  found.port = 1;
  found.gids = {.sgid = gid_for(manager_.device(), source_.gid()), .pkey = 0xffff};
  if (destination_.is_given()) found.gids.dgid = gid_for(manager_.device(), destination_.gid());
  if (path_) found.paths = {*path_};
  return found;
}

Result<void> SoftId::check_stage(Stage needed) const {
  if (stage_ == needed) return {};
  constexpr std::array kStages = {"has no address",         "is only bound",
                                  "is listening",           "has resolved its address",
                                  "has resolved its route", "has been used for a connection"};
  return fail(EINVAL, "the id {}, and this is for one that {}",
              kStages[static_cast<std::size_t>(stage_)], kStages[static_cast<std::size_t>(needed)]);
}

Result<void> SoftId::take_port(const Address& address, bool is_outgoing) {
  Result<bool> attaches = check_bindable(manager_.device(), address);
  if (!attaches) return pass_on(attaches);
  Result<Ports::Binding*> bound =
      manager_.ports().bind({space_, address, one_family_, reuses_address_}, is_outgoing);
  if (!bound) return pass_on(bound);
  binding_ = *bound;
  source_ = binding_->address;
  has_device_ = *attaches;
  stage_ = Stage::kBound;
  return {};
}

Result<void> SoftId::bind(const Address& address) {
  const std::scoped_lock locked(manager_.mutex());
  VERBENA_TRY(check_stage(Stage::kIdle));
  Result<void> bound = take_port(address, false);
  // Programs learn which of the machine's addresses have a device by binding each, to any port.
  if (!bound && bound.error().code == ENODEV && address.port() == 0) {
    return with_voice(Voice::kNever, pass_on(bound));
  }
  return bound;
}

Result<void> SoftId::listen(int backlog) {
  constexpr int kLongestBacklog = 1024;  // The kernel's.
  const std::scoped_lock locked(manager_.mutex());
  if (stage_ == Stage::kListening) return {};
  VERBENA_TRY(check_stage(Stage::kBound));
  if (backlog <= 0 || backlog > kLongestBacklog) backlog = kLongestBacklog;
  auto made = std::make_shared<Backlog>(Backlog{this, static_cast<std::size_t>(backlog)});
  VERBENA_TRY(manager_.ports().listen(*binding_, *this));
  backlog_ = std::move(made);
  stage_ = Stage::kListening;
  return {};
}

Result<void> SoftId::resolve_address(const Address& source, const Address& destination,
                                     int /*timeout_ms*/) {
  const std::scoped_lock locked(manager_.mutex());
  VERBENA_TRY(check_bindable(manager_.device(), Address::wildcard(destination.family())));
  if (stage_ != Stage::kIdle) VERBENA_TRY(check_stage(Stage::kBound));
  Address own = stage_ == Stage::kIdle ? source : source_;
  if (!own.is_given()) own = Address::wildcard(destination.family());
  const Address target = destination.is_wildcard() ? loopback_like(destination) : destination;
  if (own.family() != destination.family() ||
      (!own.is_wildcard() && wire::is_ipv4(own.gid()) != wire::is_ipv4(target.gid()))) {
    return fail(EINVAL, "{} cannot reach {}: they are of different families", own.text(),
                target.text());
  }
  if (stage_ == Stage::kIdle) VERBENA_TRY(take_port(own, true));

  const Result<wire::Gid> chosen = choose_source(manager_.device(), own, target);
  auto event = std::make_unique<Event>(RDMA_CM_EVENT_ADDR_RESOLVED);
  if (chosen) {
    if (own.is_wildcard()) source_ = scoped_address(manager_.device(), *chosen, source_.port());
    destination_ = target;
    has_device_ = true;
    stage_ = Stage::kResolved;
  } else {
    event->turn_into_error(RDMA_CM_EVENT_ADDR_ERROR, chosen.error());
  }
  recipient_->deliver(std::move(event));
  return {};
}

Result<void> SoftId::resolve_route(int /*timeout_ms*/) {
  const std::scoped_lock locked(manager_.mutex());
  VERBENA_TRY(check_stage(Stage::kResolved));
  path_ = path_between(manager_.device(), source_.gid(), destination_.gid(), traffic_class_);
  stage_ = Stage::kRouted;
  recipient_->deliver(std::make_unique<Event>(RDMA_CM_EVENT_ROUTE_RESOLVED));
  return {};
}

// A group needs no more than the QP's attachment, which is the front end's.
Result<void> SoftId::join(const Address& group, std::uint32_t /*flags*/, std::uint64_t membership) {
  const std::scoped_lock locked(manager_.mutex());
  if (!is_datagram())
    return fail(EINVAL, "only an id for datagrams (RDMA_PS_UDP) can join a group");
  if (!has_device_) {
    return fail(EINVAL, "the id has no device; resolve the group, or bind to a device's address");
  }
  Result<ibv_ah_attr> vector =
      group_vector(manager_.device(), source_.gid(), group, traffic_class_);
  if (!vector) return pass_on(vector);
  auto event = std::make_unique<Event>(RDMA_CM_EVENT_MULTICAST_JOIN);
  event->param.ud = {.ah_attr = *vector, .qp_num = wire::kMulticastQp, .qkey = RDMA_UDP_QKEY};
  event->membership = membership;
  recipient_->deliver(std::move(event));
  return {};
}

}  // namespace verbena::cm
