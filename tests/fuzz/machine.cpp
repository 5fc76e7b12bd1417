// The machine's clock, timer, randomness and scheduler.
#include "fuzz/machine.h"

#include <dirent.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <random>

#include "fuzz/targets.h"
#include "settings/options.h"

// A sanitizer's own, which in Clang's builds our definition displaces.
// NOLINTNEXTLINE(*-reserved-identifier, cert-dcl*, readability-identifier-naming)
extern "C" [[gnu::weak]] decltype(pthread_create) __interceptor_pthread_create;

namespace verbena::fuzz {
namespace {

// Each reading takes this long, so that spins end.
constexpr Nanoseconds kTick = 700;
// Centuries away, and so far from overflowing.
constexpr Nanoseconds kEndOfTime = kNoDeadline / 2;

struct Machine {
  Nanoseconds now = kSecond;
  Nanoseconds overslept = 0;
  int timer = -1;
  Nanoseconds deadline = kNoDeadline;
  bool has_expired = false;
  void* (*thread)(void*) = nullptr;
  void* thread_argument = nullptr;
  unsigned waits = 0;  // In this run of the thread.
  std::uint8_t random = 0;
};
constinit Machine machine;

// Unwinds the thread from a wait, where it holds nothing. Its loop can then be entered afresh.
struct WouldSleep {};

void skip(Nanoseconds time) {
  if (machine.now < kEndOfTime) machine.now += std::max<Nanoseconds>(time, 0);
}

void expire_timer() {
  if (machine.deadline > machine.now) return;
  machine.deadline = kNoDeadline;
  machine.has_expired = true;
  eventfd_write(machine.timer, 1);
}

bool is_in_libibverbs(void* (*function)(void*)) {
  Dl_info place{};
  return dladdr(reinterpret_cast<void*>(function), &place) != 0 &&
         std::strstr(place.dli_fname, "libibverbs") != nullptr;
}

}  // namespace

const std::string& fabric_name() {
  static const std::string name = text("fuzz-{}-{}", getpid(), std::random_device()());
  return name;
}

void set_up_machine() {
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment.
  for (const Option& option : options()) unsetenv(option.variable().c_str());
  setenv("VERBENA_FABRIC", fabric_name().c_str(), 1);
  setenv("VERBENA_NET", kOwnAddress, 1);
  if (std::getenv("FUZZ_REASONS") == nullptr) setenv("VERBENA_QUIET", "1", 1);
  // NOLINTEND(concurrency-mt-unsafe)
}

void run_thread() {
  insist(machine.thread != nullptr, "the library has started its thread");
  machine.waits = 0;
  machine.overslept = 0;
  try {
    machine.thread(machine.thread_argument);
  } catch (const WouldSleep&) {
    return;
  }
  report_finding("the library's thread keeps running");
}

bool pass_time(Nanoseconds most) {
  const Nanoseconds left = machine.deadline - machine.now;
  skip(std::min(left, most));
  run_thread();
  return left <= most;
}

std::size_t open_descriptors() {
  DIR* folder = made(opendir("/proc/self/fd"));
  std::size_t count = 0;
  while (readdir(folder) != nullptr) ++count;  // NOLINT(concurrency-mt-unsafe): the stream is ours.
  closedir(folder);
  return count;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved.
VERBENA_INTERPOSED int clock_gettime(clockid_t clock, timespec* time) noexcept {
  static auto* const real = in_libc<int(clockid_t, timespec*)>("clock_gettime");
  if (clock != CLOCK_MONOTONIC) return real(clock, time);
  *time = to_timespec(machine.now += kTick);
  return 0;
}

// It oversleeps more each time, so that a fault that waits in small steps soon ends. Before the
// thread has started, the wait is for another process and must be real.
VERBENA_INTERPOSED int nanosleep(const timespec* time, timespec* left) {
  if (machine.thread == nullptr) return clock_nanosleep(CLOCK_MONOTONIC, 0, time, left);
  machine.overslept = std::min(2 * machine.overslept + kTick, 10'000 * kSecond);
  skip(time->tv_sec * kSecond + time->tv_nsec + machine.overslept);
  return 0;
}

VERBENA_INTERPOSED int sched_yield() noexcept { return 0; }

VERBENA_INTERPOSED ssize_t getrandom(void* bytes, std::size_t size, unsigned /*flags*/) {
  std::generate_n(static_cast<std::uint8_t*>(bytes), size, [] { return machine.random += 37; });
  return static_cast<ssize_t>(size);
}

VERBENA_INTERPOSED int timerfd_create(int /*clock*/, int /*flags*/) noexcept {
  return machine.timer = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

VERBENA_INTERPOSED int timerfd_settime(int timer, int /*flags*/, const itimerspec* setting,
                                       itimerspec* /*old*/) noexcept {
  if (eventfd_t count = 0; std::exchange(machine.has_expired, false)) eventfd_read(timer, &count);
  const Nanoseconds deadline = setting->it_value.tv_sec * kSecond + setting->it_value.tv_nsec;
  machine.deadline = deadline != 0 ? deadline : kNoDeadline;
  return 0;
}

VERBENA_INTERPOSED int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                                      void* (*body)(void*), void* argument) noexcept {
  if (!is_in_libibverbs(body)) {
    auto* real = __interceptor_pthread_create != nullptr
                     ? __interceptor_pthread_create
                     : in_libc<decltype(pthread_create)>("pthread_create");
    return real(thread, attributes, body, argument);
  }
  insist(machine.thread == nullptr, "the library has one thread");
  machine.thread = body;
  machine.thread_argument = argument;
  *thread = pthread_self();
  return 0;
}

VERBENA_INTERPOSED int epoll_wait(int set, epoll_event* events, int most, int timeout) {
  constexpr unsigned kMostWaits = 10'000;
  insist(++machine.waits < kMostWaits, "the library's thread comes to rest");
  expire_timer();
  const int count = epoll_pwait(set, events, most, 0, nullptr);
  if (count == 0 && timeout != 0) throw WouldSleep();  // NOLINT(*-exception-baseclass)
  return count;
}

VERBENA_INTERPOSED int ppoll(pollfd* set, nfds_t size, const timespec* /*timeout*/,
                             const sigset_t* /*signals*/) {
  expire_timer();
  const int count = poll(set, size, 0);
  if (count == 0) throw WouldSleep();  // NOLINT(*-exception-baseclass)
  return count;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace verbena::fuzz
