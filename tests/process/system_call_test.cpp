// The polled data path makes no system calls.
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "process/system_call_count.h"
#include "support/assertions.h"
#include "support/build_kind.h"
#include "support/process.h"

namespace verbena::test {
namespace {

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

// Says whose move it is, in memory that both processes map. A side that waited by polling would
// give way to others on a busy machine, which is a system call but not one of the exchange's.
class Turn {
 public:
  enum Side : std::uint8_t { kCaller, kAnswerer };

  explicit Turn(const Descriptor& file) {
    require_system(ftruncate(file.get(), sizeof(Side)), "ftruncate");
    void* const shared = mmap(page_.data(), page_.size(), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_FIXED, file.get(), 0);
    if (shared == MAP_FAILED) abandon_for_errno("mmap");
  }

  void give_to(Side side) const { current().store(side); }
  void await(Side side) const {
    while (current().load() != side) {
    }
  }

 private:
  [[nodiscard]] std::atomic_ref<Side> current() const {
    return std::atomic_ref(*reinterpret_cast<Side*>(page_.data()));
  }

  Pages page_{sizeof(Side)};
};

// Answers each message, until an empty one.
void answer_in_turn(const Channel& test) {
  const Turn turn(test.receive_file());
  const Endpoint self = connect_over(test);
  pin_to_cpu(1);
  for (bool has_sent = false;; has_sent = true) {
    self.post_receive({self.sge(8)});
    turn.give_to(Turn::kCaller);
    turn.await(Turn::kAnswerer);
    if (self.next_receive().byte_len == 0) return;
    ASSERT_TRUE(!has_sent || succeeded(self.next_send(), IBV_WC_SEND));
    self.post({.local = {self.sge(8, 8)}});
  }
}

// When a side has lost its CPU for a while, the other rings its doorbell. So the promise is a long
// run of exchanges with no call, which a call on the path itself would make impossible.
void expect_a_clean_run(const Endpoint& self, const Turn& turn, const SystemCallCount& calls) {
  constexpr int kCleanRun = 1000;
  const auto exchange = [&] {
    self.post_receive({self.sge(8)});
    self.post({.local = {self.sge(8, 8)}});
    turn.give_to(Turn::kAnswerer);
    turn.await(Turn::kCaller);
    return self.next_receive().status == IBV_WC_SUCCESS &&
           self.next_send().status == IBV_WC_SUCCESS;
  };
  pin_to_cpu(0);
  EXPECT_GT(calls, 0U) << "the count must see the calls that pinning made";

  const auto deadline = std::chrono::steady_clock::now() + kDeadline;
  for (int clean = 0; clean < kCleanRun;) {
    const std::uint64_t before = calls;
    ASSERT_TRUE(exchange());
    clean = calls == before ? clean + 1 : 0;
    ASSERT_TRUE(clean != 0 || std::chrono::steady_clock::now() < deadline);
  }
}

TEST(PolledPath, MakesNoSystemCalls) {
  if (kUnderThreadSanitizer) GTEST_SKIP() << "the sanitizer makes system calls of its own";
  bool has_two_cpus = false;
  std::jthread([&] { has_two_cpus = pin_to_cpu(1); }).join();
  if (!has_two_cpus) GTEST_SKIP() << "each process needs a CPU";

  const Descriptor file = anonymous_file();
  const Turn turn(file);
  turn.give_to(Turn::kAnswerer);
  Process peer(answer_in_turn);
  peer.send_file(file);
  const Endpoint self = connect_over(peer);
  turn.await(Turn::kCaller);
  const bool counted = run_counting_system_calls(
      [&](const SystemCallCount& calls) { expect_a_clean_run(self, turn, calls); });
  self.post({});
  turn.give_to(Turn::kAnswerer);
  EXPECT_TRUE(peer.exits_cleanly());
  if (!counted) GTEST_SKIP() << "this kernel cannot report system calls";
}

}  // namespace
}  // namespace verbena::test
