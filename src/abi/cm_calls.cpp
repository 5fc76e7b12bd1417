// librdmacm's functions. Nearly all return 0, or -1 with errno.
#include "abi/cm_calls.h"

#include <functional>

#include "abi/boundary.h"
#include "abi/slots.h"
#include "cm/cancellation.h"
#include "cm/id.h"
#include "cm/slot_fillers.h"
#include "core/newer_abi.h"
#include "providers/devices.h"
#include "wire/cm.h"

namespace verbena::cm::calls {
namespace {

template <std::invocable Body>
int boundary(const char* verb, Body body) try {
  const Unobserved unobserved;
  const DeferCancel defer_cancel;
  // For a program's ThreadSanitizer: a call happens before the event that it leads to.
  note_posting();
  (void)all_devices();  // It loads the fault rules. A call that needs a device reports a failure.
  if (fault::in_use()) {
    const Result<void> spared = fault::check_call(verb, nullptr, nullptr);
    if (!spared) return minus_one_if(report(verb, {}, spared.error()));
  }
  const Result<void> result = body();
  note_completion();
  return result ? 0 : minus_one_if(report(verb, {}, result.error()));
} catch (...) {
  return minus_one_if(report_exception(verb));
}

// For the calls that a forked child may make on its parent's id.
template <class Body>
int destruction(const char* verb, rdma_cm_id* id, Body body) {
  return boundary(verb, [&]() -> Result<void> {
    VERBENA_NEED(id);
    return body(id_of(id));
  });
}

template <class Body>
int boundary(const char* verb, rdma_cm_id* id, Body body) {
  return destruction(verb, id, [&](Id& own) -> Result<void> {
    VERBENA_TRY(own.check_usable());
    return body(own);
  });
}

template <class Step>
int with_address(const char* verb, rdma_cm_id* id, const sockaddr* addr, Step step) {
  return boundary(verb, id, [&](Id& own) {
    return Address::from(addr, "addr").and_then([&](const Address& got) { return step(own, got); });
  });
}

Result<void> hand_over(rdma_cm_id** out, Result<std::unique_ptr<Id>> made) {
  if (!made) return pass_on(made);
  *out = made->release();
  return {};
}

int refuse(const char* verb, rdma_cm_id* id, const void* data, std::uint8_t size,
           std::uint8_t reason) {
  return boundary(verb, id, [&](Id& own) {
    return own.reject({static_cast<const std::uint8_t*>(data), data != nullptr ? size : 0U},
                      reason);
  });
}

// --- Channels, ids and events. ---

rdma_event_channel* rdma_create_event_channel() {
  rdma_event_channel* channel = nullptr;
  boundary(__func__, [&] {
    return Channel::make().map([&](std::unique_ptr<Channel> made) { channel = made.release(); });
  });
  return channel;
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
  boundary(__func__, [&]() -> Result<void> {
    VERBENA_NEED(channel);
    Channel::retire(std::unique_ptr<Channel>(&channel_of(channel)));
    return {};
  });
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context,
                   rdma_port_space ps) {
  return boundary(__func__, [&]() -> Result<void> {
    VERBENA_NEED(id);
    return hand_over(id, Id::make(channel, context, raw_value(ps), 0));
  });
}

int rdma_destroy_id(rdma_cm_id* id) {
  return destruction(__func__, id, [](Id& own) -> Result<void> {
    delete &own;
    return {};
  });
}

int rdma_migrate_id(rdma_cm_id* id, rdma_event_channel* channel) {
  return boundary(__func__, id, [&](Id& own) { return own.migrate(channel); });
}

int rdma_set_option(rdma_cm_id* id, int level, int optname, void* optval, std::size_t optlen) {
  return boundary(__func__, id, [&](Id& own) -> Result<void> {
    VERBENA_NEED(optval);
    return own.set_option(level, optname, {static_cast<const std::byte*>(optval), optlen});
  });
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  return boundary(__func__, [&]() -> Result<void> {
    VERBENA_NEED(channel);
    VERBENA_NEED(event);
    return Id::next_event(channel_of(channel)).map([&](Event* next) {
      if (next->reason.code != 0) report(event_name(next->type()), {}, next->reason);
      *event = next;
    });
  });
}

int rdma_ack_cm_event(rdma_cm_event* event) {
  return boundary(__func__, [&]() -> Result<void> {
    VERBENA_NEED(event);
    return Id::acknowledge(static_cast<Event&>(*event));
  });
}

int rdma_write_cm_event(rdma_cm_id* id, rdma_cm_event_type event, int status, std::uint64_t arg) {
  return boundary(__func__, id, [&](Id& own) -> Result<void> {
    if (raw_value(event) != kEventUser) return fail(EINVAL, "event must be RDMA_CM_EVENT_USER");
    return own.write_event(status, arg);
  });
}

const char* rdma_event_str(rdma_cm_event_type event) { return event_name(raw_value(event)); }

// --- Devices and addresses. ---

ibv_context** rdma_get_devices(int* num_devices) {
  ibv_context** list = nullptr;
  if (num_devices != nullptr) *num_devices = 0;
  boundary(__func__, [&] {
    return Services::get().and_then(&Services::open_all).map([&](const auto& contexts) {
      list = new ibv_context*[contexts.size() + 1]();
      std::ranges::copy(contexts, list);
      if (num_devices != nullptr) *num_devices = static_cast<int>(contexts.size());
    });
  });
  return list;
}

void rdma_free_devices(ibv_context** list) { delete[] list; }

int rdma_getaddrinfo(const char* node, const char* service, const rdma_addrinfo* hints,
                     rdma_addrinfo** res) {
  int resolver_code = 0;
  const int result = boundary(__func__, [&]() -> Result<void> {
    VERBENA_NEED(res);
    return look_up_addrinfo(node, service, hints, &resolver_code).map([&](OwnedAddrinfo found) {
      *res = found.release();
    });
  });
  return resolver_code != 0 ? resolver_code : result;
}

void rdma_freeaddrinfo(rdma_addrinfo* res) { FreeAddrinfo{}(res); }

int rdma_resolve_addrinfo(rdma_cm_id* id, const char* node, const char* service,
                          const rdma_addrinfo* hints) {
  return boundary(__func__, id,
                  [&](Id& own) { return own.resolve_addrinfo(node, service, hints); });
}

int rdma_query_addrinfo(rdma_cm_id* id, rdma_addrinfo** info) {
  return boundary(__func__, id, [&](Id& own) -> Result<void> {
    VERBENA_NEED(info);
    return store(info, own.take_addrinfo());
  });
}

int rdma_bind_addr(rdma_cm_id* id, sockaddr* addr) {
  return with_address(__func__, id, addr, std::mem_fn(&Id::bind));
}

int rdma_resolve_addr(rdma_cm_id* id, sockaddr* src_addr, sockaddr* dst_addr, int timeout_ms) {
  return boundary(__func__, id, [&](Id& own) -> Result<void> {
    Result<Address> source = src_addr != nullptr ? Address::from(src_addr, "src_addr") : Address();
    if (!source) return pass_on(source);
    return Address::from(dst_addr, "dst_addr").and_then([&](const Address& destination) {
      return own.resolve_address(*source, destination, timeout_ms);
    });
  });
}

int rdma_resolve_route(rdma_cm_id* id, int timeout_ms) {
  return boundary(__func__, id, [&](Id& own) { return own.resolve_route(timeout_ms); });
}

__be16 rdma_get_src_port(rdma_cm_id* id) {
  return id != nullptr ? htons(Address(id->route.addr.src_storage).port()) : 0;
}

__be16 rdma_get_dst_port(rdma_cm_id* id) {
  return id != nullptr ? htons(Address(id->route.addr.dst_storage).port()) : 0;
}

// --- Connections and groups. ---

int rdma_listen(rdma_cm_id* id, int backlog) {
  return boundary(__func__, id, [&](Id& own) { return own.listen(backlog); });
}

int rdma_get_request(rdma_cm_id* listen, rdma_cm_id** id) {
  return boundary(__func__, listen, [&](Id& listener) -> Result<void> {
    VERBENA_NEED(id);
    return store(id, listener.next_request());
  });
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* conn_param) {
  return boundary(__func__, id, [&](Id& own) { return own.connect(conn_param); });
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) {
  return boundary(__func__, id, [&](Id& own) { return own.accept(conn_param); });
}

int rdma_reject(rdma_cm_id* id, const void* private_data, std::uint8_t private_data_len) {
  return refuse(__func__, id, private_data, private_data_len, wire::kRejectByProgram);
}

int rdma_reject_ece(rdma_cm_id* id, const void* private_data, std::uint8_t private_data_len) {
  return refuse(__func__, id, private_data, private_data_len, wire::kRejectVendorOption);
}

int rdma_establish(rdma_cm_id* id) { return boundary(__func__, id, std::mem_fn(&Id::establish)); }

int rdma_notify(rdma_cm_id* id, ibv_event_type event) {
  return boundary(__func__, id, [&](Id& own) { return own.notify(raw_value(event)); });
}

int rdma_disconnect(rdma_cm_id* id) { return boundary(__func__, id, std::mem_fn(&Id::disconnect)); }

int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* qp_attr, int* qp_attr_mask) {
  return boundary(__func__, id, [&](Id& own) -> Result<void> {
    VERBENA_NEED(qp_attr);
    VERBENA_NEED(qp_attr_mask);
    return own.qp_attributes(raw_value(qp_attr->qp_state)).map([&](const QpAttributes& found) {
      // Only what every release of the structure has.
      std::memcpy(qp_attr, &found.attr, offsetof(ibv_qp_attr, rate_limit));
      *qp_attr_mask = found.mask;
    });
  });
}

int rdma_set_local_ece(rdma_cm_id* id, ibv_ece* ece) {
  return boundary(__func__, id, [&](Id& own) -> Result<void> {
    VERBENA_NEED(ece);
    return own.set_local_ece(*ece);
  });
}

int rdma_get_remote_ece(rdma_cm_id* id, ibv_ece* ece) {
  return boundary(__func__, id, [&](Id& own) -> Result<void> {
    VERBENA_NEED(ece);
    return store(ece, own.remote_ece());
  });
}

int rdma_join_multicast(rdma_cm_id* id, sockaddr* addr, void* context) {
  return with_address(__func__, id, addr, [&](Id& own, const Address& group) {
    return own.join(group, RDMA_MC_JOIN_FLAG_FULLMEMBER, context);
  });
}

int rdma_join_multicast_ex(rdma_cm_id* id, rdma_cm_join_mc_attr_ex* mc_join_attr, void* context) {
  return boundary(__func__, id, [&](Id& own) -> Result<void> {
    constexpr std::uint32_t kBoth = RDMA_CM_JOIN_MC_ATTR_ADDRESS | RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS;
    VERBENA_NEED(mc_join_attr);
    VERBENA_TRY(check_known_bits(mc_join_attr->comp_mask, kBoth, "comp_mask", EOPNOTSUPP));
    if (mc_join_attr->comp_mask != kBoth) {
      return fail(EINVAL, "comp_mask needs RDMA_CM_JOIN_MC_ATTR_ADDRESS and _JOIN_FLAGS");
    }
    return Address::from(mc_join_attr->addr, "addr").and_then([&](const Address& group) {
      return own.join(group, mc_join_attr->join_flags, context);
    });
  });
}

int rdma_leave_multicast(rdma_cm_id* id, sockaddr* addr) {
  return with_address(__func__, id, addr, std::mem_fn(&Id::leave));
}

// --- Endpoints and queues. ---

int rdma_create_ep(rdma_cm_id** id, rdma_addrinfo* res, ibv_pd* pd,
                   ibv_qp_init_attr* qp_init_attr) {
  return boundary(__func__, [&]() -> Result<void> {
    VERBENA_NEED(id);
    VERBENA_NEED(res);
    return hand_over(id, Id::make_endpoint(*res, pd, qp_init_attr));
  });
}

void rdma_destroy_ep(rdma_cm_id* id) {
  destruction(__func__, id, [](Id& own) {
    const std::unique_ptr<Id> owned(&own);
    return own.destroy_qp().and_then([&] { return own.destroy_srq(); });
  });
}

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  return boundary(__func__, id, [&](Id& own) -> Result<void> {
    VERBENA_NEED(qp_init_attr);
    return own.create_qp(pd, *qp_init_attr);
  });
}

int rdma_create_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* qp_init_attr) {
  return boundary(__func__, id, [&](Id& own) -> Result<void> {
    VERBENA_NEED(qp_init_attr);
    return own.create_qp(*qp_init_attr);
  });
}

void rdma_destroy_qp(rdma_cm_id* id) { destruction(__func__, id, std::mem_fn(&Id::destroy_qp)); }

int rdma_create_srq(rdma_cm_id* id, ibv_pd* pd, ibv_srq_init_attr* attr) {
  return boundary(__func__, id, [&](Id& own) -> Result<void> {
    VERBENA_NEED(attr);
    return own.create_srq(pd, *attr);
  });
}

int rdma_create_srq_ex(rdma_cm_id* id, ibv_srq_init_attr_ex* attr) {
  return boundary(__func__, id, [&](Id& own) -> Result<void> {
    VERBENA_NEED(attr);
    return own.create_srq(*attr);
  });
}

void rdma_destroy_srq(rdma_cm_id* id) { destruction(__func__, id, std::mem_fn(&Id::destroy_srq)); }

int refuse_rsocket(const char* verb) {
  return boundary(verb, []() -> Result<void> {
    return fail(EOPNOTSUPP, "Verbena has no rsockets; use sockets, or the verbs");
  });
}

constexpr SlotFillers kSlotFillers = {with_slots, with_slots, with_slots};

#define VERBENA_FUNCTION_ENTRY(result, name, parameters, arguments, failed) name,
#define VERBENA_PROCEDURE_ENTRY(name, parameters, arguments) name,
constexpr VerbenaCmCalls kTable = {VERBENA_CM_FUNCTIONS(VERBENA_FUNCTION_ENTRY)
                                       VERBENA_CM_PROCEDURES(VERBENA_PROCEDURE_ENTRY)};

}  // namespace
}  // namespace verbena::cm::calls

const VerbenaCmCalls* verbena_cm_calls(const char* build_id) {
  if (std::strcmp(build_id, VERBENA_CM_BUILD_ID) == 0) {
    verbena::cm::slot_fillers = &verbena::cm::calls::kSlotFillers;
    return &verbena::cm::calls::kTable;
  }
  verbena::cm::calls::boundary("librdmacm.so.1", [&]() -> verbena::Result<void> {
    return verbena::fail(
        ELIBBAD,
        "it and libibverbs.so.1 are of different builds of Verbena, {} and {}; see LD_LIBRARY_PATH",
        build_id, VERBENA_CM_BUILD_ID);
  });
  return nullptr;
}
