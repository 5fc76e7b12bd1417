#include "providers/soft/event_queue.h"

#include <gtest/gtest.h>

namespace verbena::soft {
namespace {

TEST(EventQueue, KeepsNeitherTheParentsEventsNorTheirCountAfterAFork) {
  EventQueue<int> queue(make_eventfd(0).value());
  EventCount count;
  queue.push(1, count);
  queue.after_fork();
  EXPECT_EQ(count.queued(), 0U);

  queue.push(2, count);
  EXPECT_EQ(queue.extract(count), std::vector{2});
  EXPECT_EQ(count.queued(), 0U);
}

}  // namespace
}  // namespace verbena::soft
