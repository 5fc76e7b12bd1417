// Events that wait for the program, behind a descriptor that is readable while any do.
#pragma once

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "core/descriptor.h"
#include "core/futex.h"
#include "core/object.h"
#include "core/spin_lock.h"

namespace verbena::soft {

template <class Event>
class EventQueue {
 public:
  // The descriptor's O_NONBLOCK is the program's to set. We read it only when it is readable.
  explicit EventQueue(Descriptor eventfd) : eventfd_(std::move(eventfd)) {}

  [[nodiscard]] int descriptor() const { return eventfd_.get(); }

  void push(Event event, EventCount& count) {
    const Locked locked(lock_);
    events_.push_back({event, &count});
    ++count.queued();
    for (FutexWord* bell : bells_) ring(*bell);
    // An event that a blocked caller is about to take costs no write and no read. Any other is a
    // new edge for epoll.
    if (events_.size() > callers_) {
      post_eventfd(eventfd_.get());
      readable_ = true;
    }
  }

  // Drops the undelivered events of an object that is going.
  void remove(EventCount& count) {
    const Locked locked(lock_);
    erase_events_of(count);
  }

  // The same, but hands them back, oldest first.
  std::vector<Event> extract(EventCount& count) {
    const Locked locked(lock_);
    std::vector<Event> events;
    std::for_each(events_.begin(), past_last_of(count), [&](const Queued& queued) {
      if (queued.count == &count) events.push_back(queued.event);
    });
    erase_events_of(count);
    return events;
  }

  std::optional<Event> take() {
    const Locked locked(lock_);
    if (events_.empty()) return std::nullopt;
    const Queued first = events_.front();
    events_.pop_front();
    --first.count->queued();
    first.count->note_delivered();
    update_descriptor();
    return first.event;
  }

  // For a caller that has found none.
  [[nodiscard]] Result<void> check_may_block() const {
    if ((fcntl(eventfd_.get(), F_GETFL) & O_NONBLOCK) == 0) return {};
    return with_voice(Voice::kNever, fail(EAGAIN, "no event is waiting"));
  }

  // Both at once. It is empty if the caller should block.
  Result<std::optional<Event>> try_take() {
    if (std::optional<Event> event = take()) return event;
    VERBENA_TRY(check_may_block());
    return std::nullopt;
  }

  // Sleeps on `bell` whenever `may_sleep` agrees, until there is an event or a signal.
  template <class MaySleep>
  Result<Event> wait(FutexWord& bell, MaySleep may_sleep) {
    Caller caller(*this, bell);
    for (;;) {
      const std::uint32_t seen = bell.load();
      if (std::optional<Event> event = take()) return *event;
      if (may_sleep() && !caller.sleep(seen)) {
        return with_voice(Voice::kNever, fail(EINTR, "a signal interrupted the wait"));
      }
    }
  }

  // The child gets a descriptor of its own under the same number, and none of the parent's events.
  void after_fork() {
    if (lock_.is_held()) {
      // Another thread was changing them, so they are not even to be freed.
      std::construct_at(&events_);
      std::construct_at(&bells_);
      lock_.reset();
    }
    for (const Queued& queued : events_) queued.count->queued() = 0;
    events_.clear();
    bells_.clear();
    callers_ = 0;
    readable_ = false;
    const bool blocks = (fcntl(eventfd_.get(), F_GETFL) & O_NONBLOCK) == 0;
    if (Result<Descriptor> own = make_eventfd(blocks ? 0 : EFD_NONBLOCK)) {
      dup3(own->get(), eventfd_.get(), O_CLOEXEC);
    }
  }

 private:
  struct Queued {
    Event event;
    EventCount* count;
  };

  // A thread within wait(), which cancellation may unwind.
  class Caller {
   public:
    Caller(EventQueue& queue, FutexWord& bell) : queue_(queue), bell_(bell) {
      const Locked locked(queue_.lock_);
      ++queue_.callers_;
    }
    ~Caller() {
      const Locked locked(queue_.lock_);
      std::erase(queue_.bells_, &bell_);
      --queue_.callers_;
      queue_.update_descriptor();
    }
    Caller(const Caller&) = delete;
    Caller& operator=(const Caller&) = delete;

    bool sleep(std::uint32_t seen) {
      {
        const Locked locked(queue_.lock_);
        if (!queue_.events_.empty()) return true;
        queue_.bells_.push_back(&bell_);
      }
      const bool undisturbed = wait_interruptibly(bell_, seen);
      const Locked locked(queue_.lock_);
      std::erase(queue_.bells_, &bell_);
      return undisturbed;
    }

   private:
    EventQueue& queue_;
    FutexWord& bell_;
  };

  // When a peer dies, thousands of objects may each have an event here and go in turn, so no search
  // runs further than it must.
  auto past_last_of(EventCount& count) {
    auto end = events_.begin();
    for (std::uint32_t left = count.queued(); left != 0 && end != events_.end(); ++end) {
      if (end->count == &count) --left;
    }
    return end;
  }

  void erase_events_of(EventCount& count) {
    const auto end = past_last_of(count);
    const auto kept = std::remove_if(events_.begin(), end,
                                     [&](const Queued& queued) { return queued.count == &count; });
    count.queued() -= static_cast<std::uint32_t>(end - kept);
    events_.erase(kept, end);
    update_descriptor();
  }

  void update_descriptor() {
    if (events_.empty() && std::exchange(readable_, false)) {
      take_eventfd(eventfd_.get());
    } else if (events_.size() > callers_ && !std::exchange(readable_, true)) {
      post_eventfd(eventfd_.get());
    }
  }

  Descriptor eventfd_;
  SpinLock lock_;
  bool readable_ = false;
  std::size_t callers_ = 0;
  std::deque<Queued> events_;
  std::vector<FutexWord*> bells_;  // Of the callers that are asleep.
};

}  // namespace verbena::soft
