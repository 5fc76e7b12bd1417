#include "cm/id.h"

#include <cstring>
#include <tuple>

namespace verbena::cm {
namespace {

constexpr Subject kIdSubject{.kind = Kind::kDevice, .name = "an rdma_cm_id"};

// Says what a synchronous call is to fail with. The kernel gives an event no reason.
Error failure_of(const Event& event) {
  const int code = event.type() == RDMA_CM_EVENT_REJECTED ? ECONNREFUSED : std::abs(event.status);
  Error error = event.reason;
  if (error.code == 0) {
    error = fail(code, "{} with status {}", event_name(event.type()), event.status).value();
  }
  error.code = code;
  return error;
}

}  // namespace

Id::Id(Channel& event_channel, std::shared_ptr<Inbox> inbox)
    : rdma_cm_id{.channel = &event_channel},
      services_(inbox->services()),
      inbox_(std::move(inbox)) {}

Result<std::unique_ptr<Id>> Id::make(rdma_event_channel* event_channel, void* user_context,
                                     unsigned space, unsigned type) {
  const bool datagrams = space == RDMA_PS_UDP || space == RDMA_PS_IPOIB;
  if (!datagrams && space != RDMA_PS_TCP && space != RDMA_PS_IB) {
    return fail(EINVAL, "{:#x} is no rdma_port_space", space);
  }
  if (type == 0) type = datagrams ? IBV_QPT_UD : IBV_QPT_RC;
  if (type > IBV_QPT_XRC_RECV) return fail(EINVAL, "{} is no ibv_qp_type", type);
  Result<std::unique_ptr<Channel>> own = event_channel == nullptr ? Channel::make() : nullptr;
  if (!own) return pass_on(own);
  Channel& chosen = *own ? **own : channel_of(event_channel);
  Result<std::shared_ptr<Inbox>> inbox = chosen.inbox();
  if (!inbox) return pass_on(inbox);
  std::unique_ptr<Id> id(new Id(chosen, std::move(*inbox)));
  id->own_channel_ = std::move(*own);
  id->context = user_context;
  id->ps = static_cast<rdma_port_space>(space);
  id->qp_type = static_cast<ibv_qp_type>(type);
  return id;
}

Id::~Id() {
  if (services_.is_parents()) {
    // The connection is the parent's to end, and the locks may never be released.
    for (std::unique_ptr<BackEnd>& each : back_ends_) std::ignore = each.release();
    return;
  }
  std::vector<std::unique_ptr<Event>> waiting;
  {
    const Locked locked(lock_);
    closing_ = true;
    waiting = inbox_->withdraw(*events_);
  }
  acknowledge_held_event();
  // First, since a thread that has just taken an event may still be using a back end.
  events_->wait_until_acknowledged(kIdSubject, "rdma_ack_cm_event");
  back_ends_ = {};
  if (device_ != nullptr) services_.detach(*device_);
}

Result<void> Id::check_usable() const {
  if (services_.is_parents()) return refuse_inherited();
  return {};
}

void Id::deliver(std::unique_ptr<Event> report) {
  report->recipient = this;
  report->count = events_;
  const Locked locked(lock_);
  if (closing_) return unwanted_.push_back(std::move(report));
  inbox_->push(std::move(report), *events_);
}

std::shared_ptr<Inbox> Id::inbox() {
  const Locked locked(lock_);
  return inbox_;
}

Result<Event*> Id::next_event(Channel& source) {
  for (;;) {
    Result<std::unique_ptr<Event>> taken = source.next();
    if (!taken) return pass_on(taken);
    // An event that the program never gets must not keep its id from being destroyed.
    const auto drop = [](Event* unseen) { static_cast<void>(acknowledge(*unseen)); };
    std::unique_ptr<Event, decltype(drop)> held(taken->release());
    if (static_cast<Id*>(held->recipient)->prepare(*held)) return held.release();
  }
}

Result<void> Id::acknowledge(Event& taken) {
  const std::shared_ptr<EventCount> count = std::move(taken.count);
  delete &taken;
  return count->acknowledge(1);
}

bool Id::prepare(Event& taken) {
  taken.id = this;
  switch (taken.type()) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      if (Result<void> known = learn_whereabouts().and_then([&] { return check_device(); });
          !known) {
        taken.turn_into_error(taken.type() + 1, known.error());  // Each one's error follows it.
      }
      return true;
    case RDMA_CM_EVENT_CONNECT_REQUEST:
      return prepare_request(taken);
    case RDMA_CM_EVENT_CONNECT_RESPONSE:
      prepare_response(taken);
      return true;
    case RDMA_CM_EVENT_REJECTED:
      if (!failed_to_connect_) static_cast<void>(stop_qp());
      return !failed_to_connect_;
    case RDMA_CM_EVENT_DISCONNECTED:
      return !failed_to_connect_;
    case RDMA_CM_EVENT_MULTICAST_JOIN:
    case RDMA_CM_EVENT_MULTICAST_ERROR:
      return prepare_membership(taken);
    default:
      return true;
  }
}

bool Id::prepare_request(Event& request) {
  Result<std::unique_ptr<Id>> made =
      make(is_synchronous() ? nullptr : channel, context, ps, qp_type);
  const Result<void> ready = !made ? pass_on(made) : [&]() -> Result<void> {
    Id& child = **made;
    if (!is_datagram()) child.requested_ = request.param.conn;
    child.remote_ece_ = request.ece;
    BackEnd& newcomer = *(child.back_ends_[kSoft] = std::move(request.newcomer));
    VERBENA_TRY(newcomer.report_to(child));
    return child.learn_whereabouts();
  }();
  if (!ready) {
    explain({},
            fail(ready.error().code, "a connection request was refused: {}", ready.error().reason)
                .value());
    return false;
  }
  request.listen_id = this;
  request.id = made->release();
  return true;
}

void Id::prepare_response(Event& response) {
  remote_ece_ = response.ece;
  if (qp == nullptr) return;
  Result<void> done =
      start_qp(nullptr).and_then([&] { return back_end().and_then(&BackEnd::establish); });
  if (done) return response.set_type(RDMA_CM_EVENT_ESTABLISHED);
  static_cast<void>(stop_qp());
  failed_to_connect_ = true;
  response.turn_into_error(RDMA_CM_EVENT_CONNECT_ERROR, done.error());
}

void Id::acknowledge_held_event() {
  auto* held = static_cast<Event*>(std::exchange(event, nullptr));
  if (held != nullptr) static_cast<void>(acknowledge(*held));
}

Result<void> Id::await_event() {
  acknowledge_held_event();
  Result<Event*> next = next_event(*own_channel_);
  if (!next) return pass_on(next);
  event = *next;
  if (event->status == 0) return {};
  return Failure(failure_of(**next));
}

Result<Id*> Id::next_request() {
  if (!is_synchronous()) {
    return fail(EINVAL, "the listener has a channel; take its requests with rdma_get_cm_event");
  }
  VERBENA_TRY(await_event());
  const unsigned type = static_cast<Event*>(event)->type();
  if (type != RDMA_CM_EVENT_CONNECT_REQUEST) {
    return fail(EINVAL, "the next event is {}, and no request", event_name(type));
  }
  std::unique_ptr<Id> child(&id_of(event->id));
  child->event = std::exchange(event, nullptr);
  if (std::optional<ibv_qp_init_attr> attr = request_qp_attr_) {
    VERBENA_TRY(child->create_qp(pd, *attr));
  }
  return child.release();
}

Result<void> Id::migrate(rdma_event_channel* target) {
  if (target == nullptr && is_synchronous()) return fail(EINVAL, "the id is synchronous already");
  if (target == channel) return {};
  Result<std::unique_ptr<Channel>> own = target == nullptr ? Channel::make() : nullptr;
  if (!own) return pass_on(own);
  Channel& chosen = *own ? **own : channel_of(target);
  Result<std::shared_ptr<Inbox>> other = chosen.inbox();
  if (!other) return pass_on(other);
  if (is_synchronous()) acknowledge_held_event();
  // The program's threads may take events from the new channel at once.
  channel = &chosen;
  own_channel_.swap(*own);
  {
    const Locked locked(lock_);
    inbox_.swap(*other);
    for (std::unique_ptr<Event>& waiting : (*other)->withdraw(*events_)) {
      inbox_->push(std::move(waiting), *events_);
    }
  }
  for (const std::unique_ptr<BackEnd>& each : back_ends_) {
    if (each) VERBENA_TRY(each->report_to(*this));
  }
  events_->wait_until_acknowledged(kIdSubject, "rdma_ack_cm_event");
  return {};
}

Result<void> Id::write_event(int status, std::uint64_t argument) {
  auto written = std::make_unique<Event>(kEventUser, status);
  std::memcpy(&written->param, &argument, sizeof argument);
  deliver(std::move(written));
  return {};
}

Result<void> Id::resolve_addrinfo(const char* node, const char* service,
                                  const rdma_addrinfo* hints) {
  Result<OwnedAddrinfo> found = look_up_addrinfo(node, service, hints);
  if (!found) return pass_on(found);
  return run([&]() -> Result<void> {
    {
      const Locked locked(lock_);
      if (resolved_) return fail(EBUSY, "an earlier answer waits for rdma_query_addrinfo");
      resolved_ = std::move(*found);
    }
    deliver(std::make_unique<Event>(kEventAddrinfoResolved));
    return {};
  });
}

Result<rdma_addrinfo*> Id::take_addrinfo() {
  const Locked locked(lock_);
  if (!resolved_) return fail(ENOENT, "there is no answer; call rdma_resolve_addrinfo first");
  return resolved_.release();
}

}  // namespace verbena::cm
