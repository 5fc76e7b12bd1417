#include "support/wait.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>

#include "support/require.h"

namespace verbena::test {
namespace {

ibv_cq* take_event(ibv_comp_channel* channel) {
  ibv_cq* cq = nullptr;
  void* context = nullptr;
  require_system(ibv_get_cq_event(channel, &cq, &context), "ibv_get_cq_event");
  ibv_ack_cq_events(cq, 1);
  return cq;
}

}  // namespace

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + kDeadline;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    sched_yield();
  }
  return true;
}

bool is_readable(int fd, std::chrono::milliseconds patience) {
  pollfd wanted{.fd = fd, .events = POLLIN};
  return require_system(poll(&wanted, 1, static_cast<int>(patience.count())), "poll") == 1;
}

void await_readable(int fd) {
  if (!is_readable(fd, kDeadline)) abandon_test("a descriptor never became readable");
}

void make_nonblocking(int fd) {
  require_system(fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK), "fcntl");
}

ibv_wc next_completion(ibv_cq* cq) {
  // Reading the clock is a system call on some machines, so a prompt completion must not need it.
  constexpr int kPollsPerRound = 4096;
  auto deadline = std::chrono::steady_clock::time_point::max();
  for (;;) {
    for (int i = 0; i < kPollsPerRound; ++i) {
      ibv_wc completion{};
      const int count = ibv_poll_cq(cq, 1, &completion);
      if (count == 1) return completion;
      if (count < 0) require_success(-count, "ibv_poll_cq");
    }
    const auto now = std::chrono::steady_clock::now();
    if (now > deadline) abandon_test("a completion never came");
    deadline = std::min(deadline, now + kDeadline);
  }
}

ibv_wc sleep_for_completion(ibv_cq* cq) {
  ibv_wc completion{};
  while (ibv_poll_cq(cq, 1, &completion) == 0) {
    require_success(ibv_req_notify_cq(cq, 0), "ibv_req_notify_cq");
    if (ibv_poll_cq(cq, 1, &completion) != 0) break;
    take_event(cq->channel);
  }
  return completion;
}

bool is_empty(ibv_cq* cq) {
  ibv_wc completion{};
  return ibv_poll_cq(cq, 1, &completion) == 0;
}

ibv_cq* next_notified_cq(ibv_comp_channel* channel) {
  await_readable(channel->fd);
  return take_event(channel);
}

}  // namespace verbena::test
