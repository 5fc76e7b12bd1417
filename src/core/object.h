// What every verbs object has: a name for reasons, users that keep it alive, and events to answer.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "core/explain.h"
#include "core/futex.h"
#include "core/result.h"

namespace verbena {

class Context;

// Events of one sort that an object has handed to the program. All must be acknowledged before the
// object may go, since the program holds a pointer to it until then.
class EventCount {
 public:
  void note_delivered() { delivered_.fetch_add(1); }
  [[nodiscard]] std::uint32_t delivered() const { return delivered_.load(); }
  [[nodiscard]] int owed() const;
  Result<void> acknowledge(std::uint32_t count);
  // Says what it waits for if that takes long. `verb` is the call that acknowledges.
  void wait_until_acknowledged(Subject subject, const char* verb);
  void forget() { acknowledged_.store(delivered() << 1); }
  // Those that wait in a queue of ours, which keeps the count so that it need not search for none.
  std::atomic<std::uint32_t>& queued() { return queued_; }

 private:
  std::atomic<std::uint32_t> queued_{0};
  std::atomic<std::uint32_t> delivered_{0};
  FutexWord acknowledged_{0};  // Twice the count; the low bit says that a destroyer waits.
};

// For an object that a forked child finds in its memory, but that is still the parent's.
[[gnu::cold]] Failure refuse_inherited();

class Object {
 public:
  Object(Context& owner, Kind kind);
  virtual ~Object();
  Object(const Object&) = delete;
  Object& operator=(const Object&) = delete;

  [[nodiscard]] Context& owner() const { return owner_; }
  [[nodiscard]] Subject subject() const { return {kind_, number_}; }
  EventCount& async_events() { return async_events_; }

  // `other` cannot be destroyed until this object is, or stops using it.
  void use(Object& other);
  void stop_using(Object& other);
  [[nodiscard]] bool in_use() const { return users_.load() != 0; }

  // Makes the device let go. If that fails, the object stays as it was. No event follows it.
  virtual Result<void> retire() { return {}; }
  // Runs in a forked child, where no other thread exists to release a lock.
  virtual void after_fork() { async_events_.forget(); }

 protected:
  // Reasons call an object by a serial number unless it has a better one.
  void set_number(std::uint32_t number) { number_ = number; }
  [[nodiscard]] std::uint32_t number() const { return number_; }
  virtual void wait_for_acknowledgements();

 private:
  friend class Context;
  [[nodiscard]] bool uses(const Object& other) const;

  Context& owner_;
  Kind kind_;
  bool is_in_shared_budget_ = false;  // One that a forked child inherits is in its parent's.
  std::uint32_t number_;
  std::atomic<std::uint32_t> users_{0};
  std::array<std::atomic<Object*>, 5> used_{};  // A QP has the most: PD, XRCD, two CQs and an SRQ.
  EventCount async_events_;
  Object* older_ = nullptr;  // The context's list of live objects.
  Object* newer_ = nullptr;
};

}  // namespace verbena
