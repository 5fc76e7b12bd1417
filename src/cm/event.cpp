#include <algorithm>
#include <cstring>

#include "cm/back_end.h"

namespace verbena::cm {

Event::Event(unsigned event_type, int event_status) : rdma_cm_event{} {
  std::memset(&param, 0, sizeof param);
  set_type(event_type);
  status = event_status;
}

unsigned Event::type() const {
  unsigned value = 0;
  std::memcpy(&value, &event, sizeof value);
  return value;
}

void Event::set_type(unsigned event_type) { std::memcpy(&event, &event_type, sizeof event); }

void Event::turn_into_error(unsigned event_type, Error why) {
  set_type(event_type);
  status = -why.code;
  reason = std::move(why);
}

// Both kinds of parameters start with these two fields.
void Event::set_private_data(std::span<const std::uint8_t> bytes) {
  std::ranges::copy(bytes, private_data.begin());
  param.conn.private_data = bytes.empty() ? nullptr : private_data.data();
  param.conn.private_data_len = static_cast<std::uint8_t>(bytes.size());
}

const char* event_name(unsigned type) {
  constexpr std::array kNames = {"RDMA_CM_EVENT_ADDR_RESOLVED",
                                 "RDMA_CM_EVENT_ADDR_ERROR",
                                 "RDMA_CM_EVENT_ROUTE_RESOLVED",
                                 "RDMA_CM_EVENT_ROUTE_ERROR",
                                 "RDMA_CM_EVENT_CONNECT_REQUEST",
                                 "RDMA_CM_EVENT_CONNECT_RESPONSE",
                                 "RDMA_CM_EVENT_CONNECT_ERROR",
                                 "RDMA_CM_EVENT_UNREACHABLE",
                                 "RDMA_CM_EVENT_REJECTED",
                                 "RDMA_CM_EVENT_ESTABLISHED",
                                 "RDMA_CM_EVENT_DISCONNECTED",
                                 "RDMA_CM_EVENT_DEVICE_REMOVAL",
                                 "RDMA_CM_EVENT_MULTICAST_JOIN",
                                 "RDMA_CM_EVENT_MULTICAST_ERROR",
                                 "RDMA_CM_EVENT_ADDR_CHANGE",
                                 "RDMA_CM_EVENT_TIMEWAIT_EXIT",
                                 "RDMA_CM_EVENT_ADDRINFO_RESOLVED",
                                 "RDMA_CM_EVENT_ADDRINFO_ERROR",
                                 "RDMA_CM_EVENT_USER"};
  return type < kNames.size() ? kNames[type] : "UNKNOWN EVENT";
}

}  // namespace verbena::cm
