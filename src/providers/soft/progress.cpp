// Progress: the thread. The program's calls are in progress_polling.cpp and progress_listener.cpp.
#include "providers/soft/progress.h"

#include <poll.h>
#include <sched.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "core/host_sanitizer.h"
#include "providers/soft/gateway.h"
#include "providers/soft/network.h"

namespace verbena::soft {
namespace {

using link::Reader;
using link::Sleeper;

// While the program polls, the thread checks that it still does, less and less often.
constexpr Nanoseconds kFirstCheck = 100 * kMicrosecond;
constexpr Nanoseconds kLastCheck = 4 * kMillisecond;
constexpr Nanoseconds kHeldCheck = 250 * kMicrosecond;
constexpr Nanoseconds kSocketRetry = 100 * kMillisecond;
// Longer than a peer takes to answer, and several times what a sleep and a wake-up cost.
constexpr Nanoseconds kThreadSpin = 30 * kMicrosecond;

// What can wake the thread. The last are the gateway's, which has a port for each family at most.
enum Source : std::uint32_t { kDoorbell, kTimers, kSockets, kControl, kRefusals, kFirstPort };
constexpr std::uint32_t kSourceCount = kFirstPort + 2;

// Has a wake-up put this thread ahead of a program that spins on its core. Since Linux 6.12 a short
// slice does that, for the same share of time; among real-time threads, only a higher priority
// does.
void ask_for_prompt_wake_ups() {
  struct {  // struct sched_attr, which the C library need not declare.
    std::uint32_t size, policy;
    std::uint64_t flags;
    std::int32_t nice;
    std::uint32_t priority;
    std::uint64_t runtime, deadline, period;
  } attr{};
  if (syscall(SYS_sched_getattr, 0, &attr, sizeof attr, 0) != 0) return;
  if (attr.policy == SCHED_OTHER) {
    attr.runtime = 100 * kMicrosecond;
  } else if (attr.policy == SCHED_FIFO || attr.policy == SCHED_RR) {
    ++attr.priority;
  }
  syscall(SYS_sched_setattr, 0, &attr, 0);
}

}  // namespace

Result<void> Progress::start() {
  Result<Descriptor> epoll = Descriptor::adopt(epoll_create1(EPOLL_CLOEXEC), "create an epoll set");
  if (!epoll) return pass_on(epoll);
  epoll_ = std::move(*epoll);
  const std::array<int, kRefusals> sources = {
      network_.fabric().doorbell().eventfd(), network_.timers().descriptor(),
      network_.fabric().socket_events(), network_.faults().control().descriptor()};
  for (std::uint32_t source = 0; source < sources.size(); ++source) {
    if (sources[source] < 0) continue;
    // Edge-triggered, the doorbell never needs reading.
    epoll_event event{.events = source == kDoorbell ? EPOLLIN | EPOLLET : EPOLLIN,
                      .data = {.u32 = source}};
    if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, sources[source], &event) != 0) {
      return fail_errno("watch a descriptor");
    }
  }
  for (std::uint32_t source = kFirstPort; const auto& port : network_.ports()) {
    VERBENA_TRY(port->wake_through(epoll_.get(), source++, kRefusals));
  }

  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t thread{};
  const auto body = [](void* self) -> void* {
    static_cast<Progress*>(self)->run();
    return nullptr;
  };
  errno = pthread_create(&thread, nullptr, body, this);
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  if (errno != 0) return fail_errno("start a thread");
  // Here too, since --strict tells our thread from the program's by name, even before it has run.
  pthread_setname_np(thread, "verbena");
  thread_ = thread;
  return {};
}

void Progress::stop() {
  if (!thread_) return;
  stopping_ = true;
  network_.fabric().doorbell().wake_thread();
  pthread_join(*thread_, nullptr);
}

void Progress::run() {
  const Unobserved unobserved;
  pthread_setname_np(pthread_self(), "verbena");
  ask_for_prompt_wake_ups();
  for (Nanoseconds limit = 0; !stopping_;) {
    try {
      limit = take_turn(sleep(limit));
    } catch (const std::exception&) {
      report("the progress thread", ENOMEM, "out of memory; it will try again");
      limit = kSocketRetry;
    }
  }
}

bool Progress::sleep(Nanoseconds limit) {
  if (sockets_pending_) limit = std::min(limit, kSocketRetry);
  if (limit != 0 && limit != kNoDeadline) {
    // epoll_wait counts in milliseconds.
    pollfd set{.fd = epoll_.get(), .events = POLLIN};
    const timespec timeout = to_timespec(limit);
    if (ppoll(&set, 1, &timeout, nullptr) <= 0 && !sockets_pending_) return false;
  }
  std::array<epoll_event, kSourceCount> events{};
  const int count =
      epoll_wait(epoll_.get(), events.data(), events.size(), limit == kNoDeadline ? -1 : 0);
  std::array<bool, kSourceCount> ready{};
  for (int i = 0; i < count; ++i) ready[events[i].data.u32] = true;
  bool rung = ready[kDoorbell];
  for (std::uint32_t source = kFirstPort; const auto& port : network_.ports()) {
    if (!ready[source++]) continue;
    port->note_traffic();
    rung = true;
  }
  if (ready[kSockets] || sockets_pending_) sockets_pending_ = !network_.tend_sockets();
  if (ready[kControl]) network_.faults().control().serve();
  if (ready[kTimers]) network_.run_timers();
  if (ready[kDoorbell]) network_.leave_if_asked();
  if (ready[kRefusals]) {
    network_.gateway()->poll(Reader::kSleeper);  // What the peer said before it went comes first.
    network_.gateway()->report_refusals();
  }
  return rung;
}

bool Progress::program_polls() {
  return poller_worked_.load() && polls_since_arming_.load() >= kPollsToTrust;
}

Nanoseconds Progress::take_turn(bool rung) {
  // Before asking whether the program polls: if it arms a CQ after that, its store comes last.
  set_sleeper(Sleeper::kNobody);
  const bool polled = program_polls();
  poller_worked_ = false;
  const bool gave_way = crowding_.update(read_clock());
  if (polled && !rung) {
    // The program may poll too seldom to keep up, or never on some lane.
    if (!gave_way || network_.fabric().lanes().all() != 0) network_.poll(Reader::kThread);
    leave_ports_to_polls();
    check_interval_ = std::clamp(2 * check_interval_, kFirstCheck, kLastCheck);
    return std::max(check_interval_, crowding_.take_nap());
  }
  const bool crowded = crowding_.has_naps() && polls_since_arming_.load() >= kPollsToTrust;
  const bool worked = serve(!polled && !has_listener_ && !crowded);
  check_interval_ = kFirstCheck;
  if (polled || program_polls() || (crowded && worked)) {
    if (network_.gateway() != nullptr) network_.gateway()->poll(Reader::kThread);
    leave_ports_to_polls();
    return std::max(check_interval_, crowding_.take_nap());
  }

  set_sleeper(Sleeper::kThread);
  const link::Findings last_look = network_.poll(Reader::kSleeper);
  if (last_look.worked) return 0;
  return last_look.held ? kHeldCheck : kNoDeadline;
}

// Until the links are quiet, or the program takes over, or timers and sockets are due a look.
bool Progress::serve(bool may_spin) {
  const Nanoseconds start = read_clock();
  Nanoseconds last_work = 0;
  bool spinning = false;
  for (Nanoseconds now = start; now - start < kMillisecond && !program_polls();
       now = read_clock()) {
    if (network_.poll(Reader::kThread).worked) {
      if (std::exchange(spinning, false)) spin_backoff_.record(true);
      last_work = read_clock();
    } else if (!spinning) {
      // Spinning pays only on a core that nobody else wants, and that shows in whether it pays.
      spinning = may_spin && last_work != 0 && spin_backoff_.should_try();
      if (!spinning) break;
    } else if (now - last_work > kThreadSpin) {
      spin_backoff_.record(false);
      break;
    }
  }
  return last_work != 0;
}

void Progress::set_sleeper(Sleeper sleeper, bool as_listener) {
  std::atomic<std::uint32_t>& sleep = network_.fabric().doorbell().mailbox().sleep;
  const Locked locked(sleep_lock_);
  if (sleeper != Sleeper::kNobody) {
    for (const auto& port : network_.ports()) port->wake_thread_for_packets();
  }
  if (has_listener_ && !as_listener) return;
  const std::uint32_t before = sleep.load(std::memory_order_relaxed);
  if (sleeper == Sleeper::kNobody && (before & link::kSleeperMask) == 0) return;
  sleep.store((before | link::kSleeperMask) + 1 + static_cast<std::uint32_t>(sleeper));
  store_load_fence();
}

void Progress::leave_ports_to_polls() {
  if (network_.gateway() == nullptr) return;
  const Locked locked(sleep_lock_);
  // The program may have armed a CQ since we found it polling.
  if (network_.fabric().doorbell().has_sleeper()) return;
  for (const auto& port : network_.ports()) port->leave_to_polls();
}

}  // namespace verbena::soft
