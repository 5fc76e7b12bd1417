// Sleeping on a word of memory, which may be shared with another process.
#pragma once

#include <atomic>
#include <cstdint>

#include "core/clock.h"

namespace verbena {

using FutexWord = std::atomic<std::uint32_t>;

// Sleeps while `word` holds `seen`, as read() would: it is a cancellation point, and returns false
// if a signal handler without SA_RESTART ran.
[[nodiscard]] bool wait_interruptibly(const FutexWord& word, std::uint32_t seen);

// Sleeps while `word` holds `seen`, for at most `limit`. It may return early.
void wait_briefly(const FutexWord& word, std::uint32_t seen, Nanoseconds limit);

void wake_all(const FutexWord& word);

// Changes the word, so that a sleeper on its way to sleep is woken too.
inline void ring(FutexWord& word) {
  word.fetch_add(1);
  wake_all(word);
}

}  // namespace verbena
