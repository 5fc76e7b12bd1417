// What idle QPs and the polled data path ask of the machine.
#include <sched.h>

#include <chrono>
#include <thread>

#include "process/allocation_count.h"
#include "process/system_call_count.h"
#include "support/assertions.h"
#include "support/build_kind.h"
#include "support/process.h"
#include "support/procfs.h"

namespace verbena::test {
namespace {

// Empty unless all are asleep. It changes whenever one of them runs.
std::string sleep_record(const std::set<pid_t>& threads) {
  std::string record;
  for (const pid_t thread : threads) {
    if (!is_asleep(thread)) return {};
    record += thread_status(thread, "voluntary_ctxt_switches") + "+" +
              thread_status(thread, "nonvoluntary_ctxt_switches") + " ";
  }
  return record;
}

// Both sides run this.
void fall_idle(const Channel& channel) {
  const NewThreads library_threads;
  const Endpoint self = connect_over(channel);
  self.post_receive({});
  self.post_receive({});
  ASSERT_EQ(self.execute({}), IBV_WC_SUCCESS);
  ASSERT_TRUE(received(self.next_receive(), 0));
  ASSERT_EQ(library_threads.list().size(), 1U);

  // The thread may take a while to see that polling has stopped. Then nothing wakes it.
  EXPECT_TRUE(eventually([&] {
    const std::string before = sleep_record(library_threads.list());
    if (before.empty()) return false;
    EXPECT_FALSE(is_readable(self.device().context()->async_fd, std::chrono::milliseconds(300)));
    return sleep_record(library_threads.list()) == before;
  }));
  channel.meet();
}

TEST(Idle, ConnectedQpsNeverWakeTheLibrarysThread) {
  Process peer(fall_idle);
  fall_idle(peer);
  EXPECT_TRUE(peer.exits_cleanly());
}

// Confines the calling thread to the nth of its CPUs. False if it has too few.
bool pin_to_cpu(int nth) {
  cpu_set_t cpus;
  require_system(sched_getaffinity(0, sizeof(cpus), &cpus), "sched_getaffinity");
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &cpus) || nth-- > 0) continue;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    return sched_setaffinity(0, sizeof(cpus), &cpus) == 0;
  }
  return false;
}

// Answers each message, until an empty one.
void echo(const Channel& test) {
  const Endpoint self = connect_over(test);
  pin_to_cpu(1);
  self.post_receive({self.sge(8)});
  while (self.next_receive().byte_len != 0) {
    self.post_receive({self.sge(8)});
    ASSERT_EQ(self.execute({.local = {self.sge(8)}}), IBV_WC_SUCCESS);
  }
}

bool round_trip(const Endpoint& self) {
  self.post_receive({self.sge(8, 8)});
  return self.execute({.local = {self.sge(8)}}) == IBV_WC_SUCCESS &&
         self.next_receive().status == IBV_WC_SUCCESS;
}

void end_echo(const Endpoint& self, Process& peer) {
  EXPECT_EQ(self.execute({}), IBV_WC_SUCCESS);
  EXPECT_TRUE(peer.exits_cleanly());
}

TEST(PolledPath, AllocatesNothingThroughEitherApi) {
  for (const Api api : {Api::kPostSend, Api::kWorkRequest}) {
    Process peer(echo);
    const Endpoint self = connect_over(peer, {.api = api});
    for (int i = 0; i < 100; ++i) ASSERT_TRUE(round_trip(self));

    const std::uint64_t before = allocations_by_this_thread();
    for (int i = 0; i < 2000; ++i) ASSERT_TRUE(round_trip(self));
    EXPECT_EQ(allocations_by_this_thread(), before);
    const Owned<ibv_pd> pd = self.device().create_pd();
    EXPECT_GT(allocations_by_this_thread(), before) << "the count must see the library's calls";
    end_echo(self, peer);
  }
}

// A doorbell, or giving way to a peer that has lost its CPU, is a rare system call. So the promise
// is a long run of exchanges with none, which a call on the path itself would make impossible.
TEST(PolledPath, MakesNoSystemCalls) {
  if (kUnderThreadSanitizer) GTEST_SKIP() << "the sanitizer makes system calls of its own";
  constexpr int kCleanRun = 1000;
  Process peer(echo);
  const Endpoint self = connect_over(peer);
  bool has_two_cpus = false;
  std::jthread([&] { has_two_cpus = pin_to_cpu(1); }).join();
  const bool counted = has_two_cpus && run_counting_system_calls([&](const SystemCallCount& calls) {
                         pin_to_cpu(0);
                         EXPECT_GT(calls, 0U) << "the count must see the calls that pinning made";
                         EXPECT_TRUE(eventually([&] {
                           const std::uint64_t before = calls;
                           int clean = 0;
                           while (clean < kCleanRun && round_trip(self) && calls == before) ++clean;
                           return clean == kCleanRun;
                         }));
                       });
  end_echo(self, peer);
  if (!counted) GTEST_SKIP() << "this needs two CPUs and seccomp's notifications";
}

}  // namespace
}  // namespace verbena::test
