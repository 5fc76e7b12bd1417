#include "providers/uverbs/events.h"

#include <rdma/ib_user_verbs.h>
#include <unistd.h>

#include <mutex>

#include "core/queue_pair.h"
#include "core/shared_receive_queue.h"

namespace verbena::uverbs {
namespace {

constinit std::mutex routes_mutex;  // A leaf: nothing is taken under it.

template <class Event>
Result<Event> read_event(int descriptor) {
  Event event{};
  const ssize_t size = read(descriptor, &event, sizeof event);
  if (size == sizeof event) return event;
  if (size >= 0) return fail(EIO, "the kernel gave {} bytes of an event's {}", size, sizeof event);
  const bool ordinary = errno == EAGAIN || errno == EINTR;
  return with_voice(ordinary ? Voice::kNever : Voice::kNow, fail_errno("read an event"));
}

// What an event's element is. The kernel and the verbs number events alike.
Kind element_kind(std::uint32_t type) {
  switch (type) {
    case IBV_EVENT_CQ_ERR:
      return Kind::kCompletionQueue;
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_SQ_DRAINED:
    case IBV_EVENT_PATH_MIG:
    case IBV_EVENT_PATH_MIG_ERR:
    case IBV_EVENT_QP_LAST_WQE_REACHED:
      return Kind::kQueuePair;
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      return Kind::kSharedReceiveQueue;
    default:
      return Kind::kDevice;
  }
}

}  // namespace

void EventRouter::guard_forks() {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    const auto unlock = [] { routes_mutex.unlock(); };
    pthread_atfork([] { routes_mutex.lock(); }, unlock, unlock);
  });
}

std::uint64_t EventRouter::new_token() {
  // A parent and its child share the kernel's context, and count on from the same number.
  return static_cast<std::uint64_t>(getpid()) << 32 | ++tokens_made_;
}

void EventRouter::add(std::uint64_t token, Object& object) {
  const std::scoped_lock locked(routes_mutex);
  objects_[token] = &object;
}

void EventRouter::remove(std::uint64_t token) {
  if (token == 0) return;
  const std::scoped_lock locked(routes_mutex);
  objects_.erase(token);
}

Result<ibv_async_event> EventRouter::next_async_event(int descriptor) {
  while (true) {
    auto raw = read_event<ib_uverbs_async_event_desc>(descriptor);
    if (!raw) return pass_on(raw);
    ibv_async_event event{};
    __builtin_memcpy(&event.event_type, &raw->event_type, sizeof event.event_type);
    const Kind kind = element_kind(raw->event_type);
    if (kind == Kind::kDevice) {
      event.element.port_num = static_cast<int>(raw->element);
      return event;
    }
    const std::scoped_lock locked(routes_mutex);
    const auto found = objects_.find(raw->element);
    if (found == objects_.end() || found->second->subject().kind != kind) continue;
    Object& object = *found->second;
    object.async_events().note_delivered();
    if (kind == Kind::kCompletionQueue) {
      event.element.cq = static_cast<CompletionQueue&>(object).plain();
    } else if (kind == Kind::kQueuePair) {
      event.element.qp = &static_cast<QueuePair&>(object).qp_base;
    } else {
      event.element.srq = &static_cast<SharedReceiveQueue&>(object);
    }
    return event;
  }
}

Result<CompletionQueue*> EventRouter::next_completion_event(int descriptor) {
  while (true) {
    auto raw = read_event<ib_uverbs_comp_event_desc>(descriptor);
    if (!raw) return pass_on(raw);
    const std::scoped_lock locked(routes_mutex);
    const auto found = objects_.find(raw->cq_handle);
    if (found == objects_.end() || found->second->subject().kind != Kind::kCompletionQueue)
      continue;
    auto& queue = static_cast<CompletionQueue&>(*found->second);
    queue.completion_events().note_delivered();
    return &queue;
  }
}

}  // namespace verbena::uverbs
