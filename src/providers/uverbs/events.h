// The way from an event that the kernel reports to the object that it is about.
#pragma once

#include <atomic>
#include <cstdint>
#include <unordered_map>

#include "core/completion_queue.h"

namespace verbena::uverbs {

// Events carry a token rather than an address: one thread may have read an event and not yet
// counted it when another destroys the object, and a forked child may read its parent's.
class EventRouter {
 public:
  std::uint64_t new_token();
  void add(std::uint64_t token, Object& object);
  void remove(std::uint64_t token);

  // Both block unless the descriptor is non-blocking, and skip the events of objects that are gone.
  Result<ibv_async_event> next_async_event(int descriptor);
  Result<CompletionQueue*> next_completion_event(int descriptor);

  // Held across fork, so that a child finds the table whole.
  static void guard_forks();

 private:
  std::atomic<std::uint32_t> tokens_made_{0};
  std::unordered_map<std::uint64_t, Object*> objects_;  // Under the one lock in events.cpp.
};

}  // namespace verbena::uverbs
