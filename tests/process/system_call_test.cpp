// The polled data path makes no system calls.
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <iostream>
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

void exchange_in_turn(const Endpoint& self, const Turn& turn, int count) {
  for (int i = 0; i < count; ++i) {
    self.post_receive({self.sge(8)});
    self.post({.local = {self.sge(8, 8)}});
    turn.give_to(Turn::kAnswerer);
    turn.await(Turn::kCaller);
    ASSERT_EQ(self.next_receive().status, IBV_WC_SUCCESS);
    ASSERT_EQ(self.next_send().status, IBV_WC_SUCCESS);
  }
}

class SystemCalls : public testing::Test {
 protected:
  void SetUp() override {
    if (kUnderSanitizer) GTEST_SKIP() << "a sanitizer slows the poller and adds calls of its own";
    bool has_two_cpus = false;
    std::jthread([&] { has_two_cpus = pin_to_cpu(1); }).join();
    if (!has_two_cpus) GTEST_SKIP() << "this needs two CPUs";
    const std::optional<std::uint64_t> known = count_system_calls([] {}, [] { getppid(); });
    if (!known) GTEST_SKIP() << "this kernel cannot report system calls";
    ASSERT_EQ(known, 1U);
  }
};

// After losing its CPU for a while, a poller is taken to have stopped, and a doorbell rings. So the
// promise is a long run with no call, which a call on the path itself would make impossible.
TEST_F(SystemCalls, AreAbsentFromALongRunOfPolledSendsAndReceives) {
  // The library's thread inherits CPU 1. On the poller's CPU it would get to each message first.
  std::unique_ptr<Endpoint> first;
  std::jthread([&] {
    pin_to_cpu(1);
    first = std::make_unique<Endpoint>();
  }).join();
  for (const Api api : {Api::kPostSend, Api::kWorkRequest}) {
    const Pair pair = connected_pair({.api = api});
    const auto exchanges = [&] {
      for (int i = 0; i < 1000; ++i) {
        pair.responder.post_receive({pair.responder.sge(8)});
        ASSERT_EQ(pair.requester.execute({.local = {pair.requester.sge(8)}}), IBV_WC_SUCCESS);
        ASSERT_EQ(pair.responder.next_receive().status, IBV_WC_SUCCESS);
      }
    };
    const auto warm_up = [&] {
      pin_to_cpu(0);
      exchanges();
    };
    EXPECT_TRUE(eventually([&] { return count_system_calls(warm_up, exchanges) == 0U; }));
  }
}

// A run with none needs both CPUs at once for all of it, which a busy machine may never give.
TEST_F(SystemCalls, AreAbsentFromMostExchangesBetweenProcesses) {
  double load = 0;
  if (getloadavg(&load, 1) == 1 && load > 2.0 * std::thread::hardware_concurrency()) {
    GTEST_SKIP() << "the machine is too busy to run both processes at once";
  }
  constexpr int kExchanges = 200;
  const Descriptor file = anonymous_file();
  const Turn turn(file);
  turn.give_to(Turn::kAnswerer);
  Process peer(answer_in_turn);
  peer.send_file(file);
  const Endpoint self = connect_over(peer);
  turn.await(Turn::kCaller);
  const auto exchanges = [&] { exchange_in_turn(self, turn, kExchanges); };
  const auto warm_up = [&] {
    pin_to_cpu(0);
    exchanges();
  };
  std::uint64_t calls = 0;
  EXPECT_TRUE(eventually([&] {
    calls = count_system_calls(warm_up, exchanges).value();
    return calls < kExchanges / 2;
  }));
  std::cout << calls << " system calls in " << kExchanges << " round trips\n";
  self.post({});
  turn.give_to(Turn::kAnswerer);
  EXPECT_TRUE(peer.exits_cleanly());
}

}  // namespace
}  // namespace verbena::test
