// The slots that stand in front of posting and polling while --strict is on.
#include <array>
#include <cstring>

#include "core/completion_queue.h"
#include "strict/checks.h"
#include "strict/strict.h"

namespace verbena::strict {
namespace {

// What was in a slot before ours. Every object has the same function there.
template <auto Slot>
constinit std::atomic<void (*)()> plain_slot{nullptr};

template <auto Slot, class Slots, class Function>
void wrap(Slots& slots, Function* checking) {
  if (slots.*Slot == checking) return;
  plain_slot<Slot>.store(reinterpret_cast<void (*)()>(std::exchange(slots.*Slot, checking)),
                         std::memory_order_relaxed);
}

template <auto Slot, class... Arguments>
int call_plain(Arguments... arguments) {
  const auto function = plain_slot<Slot>.load(std::memory_order_relaxed);
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

// A loop that polls an empty CQ must not keep other threads from the books, so each thread
// remembers the handles that it has found alive since anything was last destroyed.
struct KnownAlive {
  const void* handle = nullptr;
  Record* record = nullptr;
  std::uint64_t destructions = 0;
};
constinit thread_local std::array<KnownAlive, 7> known_alive;

template <class T>
struct Found {
  bool is_destroyed = false;
  T* record = nullptr;  // Also null for a null handle, which the plain slot refuses.
};

template <class T>
Found<T> look_up(const char* verb, const void* handle) {
  const Unobserved unobserved;
  KnownAlive& known = known_alive[reinterpret_cast<std::uintptr_t>(handle) % known_alive.size()];
  const std::uint64_t destructions = the_books().destructions;
  if (known.handle == handle && known.destructions == destructions) [[likely]]
    return {false, static_cast<T*>(known.record)};
  Found<T> found;
  audit([&](Books& books) {
    found = {check_alive(books, handle).kind != Kind::kNone, books.find<T>(handle)};
  });
  if (found.is_destroyed) {
    report(verb, EINVAL, "the object has been destroyed");
  } else if (found.record != nullptr) {
    known = {handle, found.record, destructions};
  }
  return found;
}

bool is_destroyed(const char* verb, const void* handle) {
  return look_up<Record>(verb, handle).is_destroyed;
}

template <class Request>
int refuse_all(Request* first, Request** bad_wr) {
  if (bad_wr != nullptr) *bad_wr = first;
  return EINVAL;
}

// Sends are entered as they are staged, where both ways of posting meet.
int checked_post_send(ibv_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad_wr) {
  if (is_destroyed("ibv_post_send", qp)) return refuse_all(wr, bad_wr);
  const MadeAhead for_fingerprints(reads_made_ahead, {});
  return call_plain<&ibv_context_ops::post_send>(qp, wr, bad_wr);
}

int checked_wr_complete(ibv_qp_ex* qp) {
  const MadeAhead for_fingerprints(reads_made_ahead, {});
  return call_plain<&ibv_qp_ex::wr_complete>(qp);
}

int checked_bind_mw(ibv_qp* qp, ibv_mw* mw, ibv_mw_bind* bind) {
  if (is_destroyed("ibv_bind_mw", qp) || is_destroyed("ibv_bind_mw", mw)) return EINVAL;
  return call_plain<&ibv_context_ops::bind_mw>(qp, mw, bind);
}

// One by one, each entered before it is posted: another thread may poll its completion at once.
template <auto Slot, class Handle>
int post_receives(Handle* handle, ReceiverRecord* receiver, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  if (receiver == nullptr || wr == nullptr) return call_plain<Slot>(handle, wr, bad_wr);
  for (; wr != nullptr; wr = wr->next) {
    bool is_late = false;
    audit([&](Books& books) {
      is_late = receiver->starved.has_value();
      if (is_late) ++receiver->late_receives;
      enter_receive(books, *receiver, *wr);
    });
    ibv_recv_wr alone = *wr;
    alone.next = nullptr;
    ibv_recv_wr* refused = nullptr;
    const int code = call_plain<Slot>(handle, &alone, &refused);
    if (is_late) audit([&](Books&) { --receiver->late_receives; });
    if (code != 0) {
      audit([&](Books& books) { withdraw_receive(books, *receiver, wr->wr_id); });
      if (bad_wr != nullptr) *bad_wr = wr;
      return code;
    }
  }
  return 0;
}

// The software device looks at a message only when it gets to it, which may be after its receive
// was posted though it came before.
void catch_up_if_empty(QueuePairRecord& queue_pair) {
  if (queue_pair.device == nullptr || queue_pair.has_receives.load(std::memory_order_relaxed))
    return;
  const Unobserved unobserved;
  try {
    queue_pair.device->catch_up();
  } catch (const std::bad_alloc&) {
    return;  // It will be looked at later, as it is without --strict.
  }
}

int checked_post_recv(ibv_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  const auto found = look_up<QueuePairRecord>("ibv_post_recv", qp);
  if (found.is_destroyed) return refuse_all(wr, bad_wr);
  if (found.record != nullptr) catch_up_if_empty(*found.record);
  return post_receives<&ibv_context_ops::post_recv>(qp, found.record, wr, bad_wr);
}

int checked_post_srq_recv(ibv_srq* srq, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  const auto found = look_up<ReceiverRecord>("ibv_post_srq_recv", srq);
  if (found.is_destroyed) return refuse_all(wr, bad_wr);
  return post_receives<&ibv_context_ops::post_srq_recv>(srq, found.record, wr, bad_wr);
}

// Only wr_id, status, qp_num and vendor_err mean anything in a failed completion.
void fill_with_junk(ibv_wc& completion) {
  constexpr int kJunk = 0x5a;
  const ibv_wc truth = completion;
  std::memset(&completion, kJunk, sizeof completion);
  completion.wr_id = truth.wr_id;
  completion.status = truth.status;
  completion.vendor_err = truth.vendor_err;
  completion.qp_num = truth.qp_num;
  // No opcode, and wrong too for a program that tests only this bit.
  const unsigned opcode = kJunk | (~raw_value(truth.opcode) & IBV_WC_RECV);
  std::memcpy(&completion.opcode, &opcode, sizeof opcode);
}

void take_completions(CompletionQueueRecord* queue, std::span<ibv_wc> polled) {
  if (queue != nullptr) {
    audit([&](Books& books) {
      enter_completions(books, *queue, polled);
      queue->polling_thread = this_thread();
    });
  }
  for (ibv_wc& completion : polled) {
    if (completion.status != IBV_WC_SUCCESS) fill_with_junk(completion);
  }
}

int checked_poll_cq(ibv_cq* cq, int num_entries, ibv_wc* wc) {
  const auto found = look_up<CompletionQueueRecord>("ibv_poll_cq", cq);
  if (found.is_destroyed) return -1;
  if (found.record == nullptr) return call_plain<&ibv_context_ops::poll_cq>(cq, num_entries, wc);
  const Locked locked(found.record->polling);
  const int count = call_plain<&ibv_context_ops::poll_cq>(cq, num_entries, wc);
  if (count > 0) take_completions(found.record, {wc, static_cast<std::size_t>(count)});
  return count;
}

// The cursor's own lock keeps these in order.
template <auto Slot, class... Arguments>
int move_cursor(const char* verb, ibv_cq_ex* cq, Arguments... arguments) {
  const auto found = look_up<CompletionQueueRecord>(verb, cq);
  if (found.is_destroyed) return EINVAL;
  const int code = call_plain<Slot>(cq, arguments...);
  // NOLINTNEXTLINE(*-const-cast): the queue's own copy, which its readers return.
  if (code == 0) take_completions(found.record, {&const_cast<ibv_wc&>(object_of(cq).current()), 1});
  return code;
}

int checked_start_poll(ibv_cq_ex* cq, ibv_poll_cq_attr* attr) {
  return move_cursor<&ibv_cq_ex::start_poll>("ibv_start_poll", cq, attr);
}

int checked_next_poll(ibv_cq_ex* cq) {
  return move_cursor<&ibv_cq_ex::next_poll>("ibv_next_poll", cq);
}

int checked_req_notify_cq(ibv_cq* cq, int solicited_only) {
  const auto found = look_up<CompletionQueueRecord>("ibv_req_notify_cq", cq);
  if (found.is_destroyed) return EINVAL;
  if (found.record != nullptr) audit([&](Books& books) { note_arming(books, *found.record); });
  return call_plain<&ibv_context_ops::req_notify_cq>(cq, solicited_only);
}

}  // namespace

void wrap_slots(ibv_context_ops& slots) {
  wrap<&ibv_context_ops::post_send>(slots, checked_post_send);
  wrap<&ibv_context_ops::post_recv>(slots, checked_post_recv);
  wrap<&ibv_context_ops::post_srq_recv>(slots, checked_post_srq_recv);
  wrap<&ibv_context_ops::bind_mw>(slots, checked_bind_mw);
  wrap<&ibv_context_ops::poll_cq>(slots, checked_poll_cq);
  wrap<&ibv_context_ops::req_notify_cq>(slots, checked_req_notify_cq);
}

void wrap_slots(ibv_cq_ex& slots) {
  wrap<&ibv_cq_ex::start_poll>(slots, checked_start_poll);
  wrap<&ibv_cq_ex::next_poll>(slots, checked_next_poll);
}

void wrap_slots(ibv_qp_ex& slots) { wrap<&ibv_qp_ex::wr_complete>(slots, checked_wr_complete); }

void disable_slots(ibv_qp_ex& slots) {
  // Builders and setters return nothing, so one function that ignores its arguments serves for all.
  void (*const ignore)() = [] {};
  auto* whole = reinterpret_cast<std::byte*>(&slots);
  for (std::size_t offset = offsetof(ibv_qp_ex, wr_atomic_cmp_swp);
       offset < kQpExTailOffset + sizeof(QpExTail); offset += sizeof ignore) {
    std::memcpy(whole + offset, &ignore, sizeof ignore);
  }
  slots.wr_complete = [](ibv_qp_ex* qp) {
    is_destroyed("ibv_wr_complete", qp);
    return EINVAL;
  };
}

void note_wait(ibv_comp_channel* channel) {
  audit([&](Books& books) {
    if (auto* record = books.find<ChannelRecord>(channel)) check_wait(books, *record, channel->fd);
  });
}

void note_event(ibv_cq* cq) {
  audit([&](Books& books) {
    if (auto* record = books.find<CompletionQueueRecord>(cq)) note_event(books, *record);
  });
}

}  // namespace verbena::strict
