#include "process/system_call_count.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "support/owned.h"

namespace verbena::test {
namespace {

// Applies to the calling thread alone. Returns the descriptor that reports its calls, or -1.
int report_own_system_calls() {
  sock_filter report_all = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
  const sock_fprog program{.len = 1, .filter = &report_all};
  prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  return static_cast<int>(
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program));
}

// Returns when the reporting thread has ended.
void count_reports(int listener, std::atomic<std::uint64_t>& count) {
  pollfd wanted{.fd = listener, .events = POLLIN};
  while (poll(&wanted, 1, -1) < 0 || (wanted.revents & POLLHUP) == 0) {
    seccomp_notif call{};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
    ++count;
    seccomp_notif_resp answer{.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }
}

}  // namespace

std::optional<std::uint64_t> count_system_calls(const std::function<void()>& warm_up,
                                                const std::function<void()>& work) {
  constexpr int kNotYet = -2;
  std::atomic<int> listener = kNotYet;
  std::atomic<std::uint64_t> reported = 0;
  std::optional<std::uint64_t> made_by_work;
  std::jthread worker([&] {
    warm_up();
    listener = report_own_system_calls();
    if (listener < 0) return;
    work();
    made_by_work = reported;
  });
  // Waking this thread would take a system call, and spinning would take the worker's CPU.
  while (listener == kNotYet) poll(nullptr, 0, 1);
  const Descriptor reports(listener);
  if (reports.get() >= 0) count_reports(reports.get(), reported);
  worker.join();
  return made_by_work;
}

}  // namespace verbena::test
