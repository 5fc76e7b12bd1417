#include "counters.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <future>
#include <stdexcept>
#include <system_error>
#include <thread>

namespace {

std::atomic<std::uint64_t> allocations{0};

void* counted(void* memory) {
  allocations.fetch_add(1, std::memory_order_relaxed);
  return memory;
}

}  // namespace

// These take the place of glibc's in every library of the process.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {
void* __libc_malloc(std::size_t size);
void* __libc_calloc(std::size_t count, std::size_t size);
void* __libc_realloc(void* memory, std::size_t size);
void* __libc_memalign(std::size_t alignment, std::size_t size);

void* malloc(std::size_t size) noexcept { return counted(__libc_malloc(size)); }
void* calloc(std::size_t count, std::size_t size) noexcept {
  return counted(__libc_calloc(count, size));
}
void* realloc(void* memory, std::size_t size) noexcept {
  return counted(__libc_realloc(memory, size));
}
void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  return counted(__libc_memalign(alignment, size));
}
int posix_memalign(void** memory, std::size_t alignment, std::size_t size) noexcept {
  *memory = aligned_alloc(alignment, size);
  return *memory != nullptr ? 0 : ENOMEM;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace verbena::bench {
namespace {

// From now on, each system call of this thread waits for an answer on the descriptor returned.
// Gives -errno on failure.
int report_own_system_calls() {
  sock_filter report_all = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF);
  const sock_fprog program{1, &report_all};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return -errno;
  const long listener =
      syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program);
  return listener < 0 ? -errno : static_cast<int>(listener);
}

// Counts each reported call and lets it go on unchanged, until the reporting thread has ended.
void tally_system_calls(int listener, std::atomic<std::uint64_t>& calls) {
  pollfd waiting{.fd = listener, .events = POLLIN};
  while (poll(&waiting, 1, -1) == 1 && (waiting.revents & POLLIN)) {
    seccomp_notif call{};
    if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
    ++calls;
    seccomp_notif_resp answer{.id = call.id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer);
  }
  close(listener);
}

// A count of zero means something only if the counter is seen to notice `known_event`.
std::uint64_t count(const std::atomic<std::uint64_t>& counter, void (*known_event)(),
                    const std::function<void()>& work) {
  const std::uint64_t at_first = counter;
  known_event();
  if (counter == at_first) throw std::runtime_error("the counter does not count");
  work();
  const std::uint64_t once_warm = counter;
  work();
  return counter - once_warm;
}

}  // namespace

std::uint64_t count_allocations(const std::function<void()>& work) {
  // Inside libstdc++, so it passes only if other libraries' calls reach our malloc.
  const auto allocate = [] { static_cast<void>(std::runtime_error("one allocation")); };
  return count(allocations, allocate, work);
}

std::uint64_t count_system_calls(const std::function<void()>& work) {
  // A filter cannot be removed, so the work gets a thread of its own.
  std::atomic<int> listener{0};
  std::atomic<std::uint64_t> calls{0};
  std::future<std::uint64_t> result = std::async(std::launch::async, [&] {
    listener = report_own_system_calls();
    if (listener < 0) throw std::system_error(-listener, std::generic_category(), "seccomp");
    return count(
        calls, [] { getppid(); }, work);
  });
  // It could not wake us without a system call, which would wait for us.
  while (listener == 0) std::this_thread::yield();
  if (listener > 0) tally_system_calls(listener, calls);
  return result.get();
}

}  // namespace verbena::bench
