// Waiting for something that must happen. The deadline is there only to turn a hang into a failure.
#pragma once

#include <infiniband/verbs.h>

#include <chrono>
#include <functional>

namespace verbena::test {

inline constexpr std::chrono::seconds kDeadline{30};

// False if the condition is still unmet at the deadline.
[[nodiscard]] bool eventually(const std::function<bool()>& condition);

[[nodiscard]] bool is_readable(int fd, std::chrono::milliseconds patience = {});
void await_readable(int fd);
void make_nonblocking(int fd);

// Polls, with no allocation or system call of its own.
ibv_wc next_completion(ibv_cq* cq);

// The usual event loop: poll, arm, poll again, and block in ibv_get_cq_event.
ibv_wc sleep_for_completion(ibv_cq* cq);

// Polls once, and so takes a completion if there is one.
[[nodiscard]] bool is_empty(ibv_cq* cq);

// Waits for a completion event and acknowledges it.
ibv_cq* next_notified_cq(ibv_comp_channel* channel);

}  // namespace verbena::test
