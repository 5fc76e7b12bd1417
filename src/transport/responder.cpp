#include "transport/responder.h"

#include "core/newer_abi.h"

namespace verbena::transport {
namespace {

const char* request_name(wire::Operation operation) {
  static constexpr std::array kNames = {
      "a request",          "a send",      "a write",         "a read",
      "a compare-and-swap", "a fetch-add", "an atomic write", "a flush"};
  return kNames[wire::is_request(operation) ? static_cast<std::size_t>(operation) : 0];
}

}  // namespace

Failure explain_refused_request(const wire::Arrival& arrival, const char* consequence,
                                const Error& why) {
  return Failure(Error{why.code,
                       text("{} from qp {:#x} {}: {}", request_name(arrival.packet.operation),
                            arrival.source_qp, consequence, why.reason),
                       why.site});
}

Failure explain_bad_shape(const wire::Arrival& arrival, const Connection& connection) {
  const unsigned theirs = arrival.packet.mtu_shift;
  if (theirs != connection.mtu_shift && theirs <= 12) {
    return fail(EPROTO, "its path_mtu is {}, but this QP's is {}; both ends must use the same",
                1U << theirs, 1U << connection.mtu_shift);
  }
  return fail(EPROTO, "its packet of {} bytes at PSN {:#x} is out of place or of the wrong size",
              arrival.payload.size(), arrival.packet.psn);
}

unsigned flush_rights(std::uint32_t type_and_level) {
  return ((type_and_level & kFlushGlobal) != 0 ? kAccessFlushGlobal : 0) |
         ((type_and_level & kFlushPersistent) != 0 ? kAccessFlushPersistent : 0);
}

Result<void> flush_range(const KeyTable& keys, Access access, std::uint32_t type_and_level) {
  if (type_and_level >> 8 == kFlushWholeRegion) access = keys.widen(access);
  std::byte* start = nullptr;
  const auto find_start = [&](UserBytes user) {
    start = user.at;
    return true;
  };
  if (!keys.use(access, find_start)) return keys.explain_refusal(access);
  store_load_fence();
  if ((type_and_level & kFlushPersistent) == 0) return {};
  return persist(start, access.length);
}

}  // namespace verbena::transport
