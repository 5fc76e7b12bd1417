// Progress: a program that polls, and that stops polling.
#include <sched.h>

#include "providers/soft/network.h"
#include "providers/soft/progress.h"

namespace verbena::soft {
namespace {

// A thread's run of polls that found nothing.
struct Idleness {
  unsigned polls = 0;
  unsigned eager_yields = 0;  // Made without waiting first, since a peer shares the core.
  Nanoseconds since = 0;
};
constinit thread_local Idleness idleness;

}  // namespace

void Progress::note_poll(bool fruitful) {
  constexpr auto kRelaxed = std::memory_order_relaxed;
  if (const unsigned polls = polls_since_arming_.load(kRelaxed); polls < kPollsToTrust) {
    polls_since_arming_.store(polls + 1, kRelaxed);
  }
  if (fruitful && !poller_worked_.load(kRelaxed)) poller_worked_.store(true, kRelaxed);
}

void Progress::poll(const SoftCompletionQueue& queue, std::uint32_t wanted, bool visits) {
  const bool worked = network_.poll_for(queue, wanted, visits);
  note_poll(worked);
  if (!worked) return give_way();
  idleness.polls = 0;
}

// The peer that a poller waits for may need its core, or may have stopped polling itself.
void Progress::give_way() {
  constexpr unsigned kPollsPerReading = 64;
  constexpr Nanoseconds kPatience = 20 * kMicrosecond;
  constexpr Nanoseconds kTaskSwitch = 2 * kMicrosecond;
  constexpr unsigned kEagerYields = 16;
  Idleness& idle = idleness;
  const unsigned polls = ++idle.polls;
  if (idle.eager_yields > 1) {
    --idle.eager_yields;
    yield_to_peer();
    return;
  }
  if (idle.eager_yields == 0) {
    if (polls % kPollsPerReading != 0) return;
    if (polls == kPollsPerReading) idle.since = read_clock();
    if (read_clock() - idle.since < kPatience) return;
  }
  link::Fabric& fabric = network_.fabric();
  if (polls >= kEagerYields) fabric.nudge_peers();
  // A slow yield alone proves little: the core may have gone to a stranger, or calls may be traced.
  const bool beside_peer = fabric.polls_beside_peer(static_cast<std::uint32_t>(sched_getcpu()));
  idle.since = read_clock();
  if (!beside_peer) sched_yield();
  idle.eager_yields = beside_peer && yield_to_peer() >= kTaskSwitch ? kEagerYields : 0;
}

Nanoseconds Progress::yield_to_peer() {
  const Nanoseconds start = read_clock();
  sched_yield();
  const Nanoseconds absence = read_clock() - start;
  // Another machine could not cut a nap short, and its timers run.
  if (network_.gateway() == nullptr) crowding_.note_absence(absence, start + absence);
  return absence;
}

// What came before the flag rang no bell, so one look is ours; anything left after it, the
// thread's.
void Progress::hand_to_thread() {
  set_sleeper(link::Sleeper::kThread);
  link::Findings findings = network_.poll(link::Reader::kSleeper);
  if (findings.worked) findings = network_.poll(link::Reader::kSleeper);
  if (findings.worked || findings.held) network_.fabric().doorbell().wake_thread();
}

void Progress::expect_sleep() {
  polls_since_arming_ = 0;
  if (!network_.fabric().doorbell().has_sleeper()) hand_to_thread();
}

void Progress::catch_up() {
  // Each turn takes half a ring, so three reach what had arrived, however much follows it.
  link::Findings findings{.worked = true};
  for (int turn = 0; turn < 3 && findings.worked; ++turn)
    findings = network_.poll(link::Reader::kSleeper);
  // A packet that has left its socket wakes nobody.
  if (findings.held && network_.gateway() != nullptr) network_.fabric().doorbell().wake_thread();
}

}  // namespace verbena::soft
