#include "link/store_chooser.h"

#include <gtest/gtest.h>

namespace verbena::link {
namespace {

// Writes 1 GiB in chunks that take these times, and returns the share that was streamed.
double streamed_share(StoreChooser& chooser, Nanoseconds& now, Nanoseconds cached,
                      Nanoseconds streamed) {
  constexpr std::size_t kChunk = 32 << 10;
  constexpr int kChunks = (1 << 30) / kChunk;
  int count = 0;
  for (int chunk = 0; chunk < kChunks; ++chunk) {
    const bool streams = chooser.choose(kChunk, [&] { return now; }) == Stores::kStreaming;
    now += streams ? streamed : cached;
    count += streams ? 1 : 0;
  }
  return static_cast<double>(count) / kChunks;
}

TEST(StoreChooser, FollowsWhicheverWayIsFasterAsThatChanges) {
  StoreChooser chooser;
  Nanoseconds now = 0;
  EXPECT_GT(streamed_share(chooser, now, 6000, 2500), 0.95);
  EXPECT_LT(streamed_share(chooser, now, 1500, 2500), 0.2);
  EXPECT_GT(streamed_share(chooser, now, 6000, 2500), 0.8);
}

TEST(StoreChooser, KeepsToTheCacheWhenStreamingGainsLittle) {
  StoreChooser chooser;
  Nanoseconds now = 0;
  EXPECT_LT(streamed_share(chooser, now, 2600, 2500), 0.05);
}

TEST(StoreChooser, NeverStreamsOrReadsTheClockForSmallPayloads) {
  StoreChooser chooser;
  int readings = 0;
  for (int message = 0; message < 100'000; ++message) {
    ASSERT_EQ(chooser.choose(1024, [&] { return ++readings; }), Stores::kCached);
  }
  EXPECT_EQ(readings, 0);
}

}  // namespace
}  // namespace verbena::link
