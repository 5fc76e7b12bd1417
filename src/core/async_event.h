// Which object an asynchronous event is about.
#pragma once

#include <infiniband/verbs.h>

#include "core/completion_queue.h"
#include "core/queue_pair.h"
#include "core/shared_receive_queue.h"

namespace verbena {

// Null for an event about a port or the device.
inline Object* object_of_event(const ibv_async_event& event) {
  const auto about = [](auto* handle) -> Object* {
    return handle != nullptr ? &object_of(handle) : nullptr;
  };
  switch (raw_value(event.event_type)) {
    case IBV_EVENT_CQ_ERR:
      return about(event.element.cq);
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      return about(event.element.srq);
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_PATH_MIG:
    case IBV_EVENT_PATH_MIG_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_SQ_DRAINED:
      return about(event.element.qp);
    default:
      return nullptr;
  }
}

}  // namespace verbena
