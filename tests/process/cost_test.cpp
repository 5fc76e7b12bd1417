// Idle QPs use no CPU, and the polled data path allocates nothing.

#include <chrono>

#include "process/allocation_count.h"
#include "support/assertions.h"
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

// Answers each message, until an empty one.
void echo(const Channel& test) {
  const Endpoint self = connect_over(test);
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
    EXPECT_EQ(self.execute({}), IBV_WC_SUCCESS);
    EXPECT_TRUE(peer.exits_cleanly());
  }
}

}  // namespace
}  // namespace verbena::test
