#include "link/ring.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "core/descriptor.h"

namespace verbena::link {
namespace {

struct SegmentPair {
  std::unique_ptr<Segment> writer = std::make_unique<Segment>();
  std::unique_ptr<Segment> reader = std::make_unique<Segment>();
};

std::byte* begin_record(const RingWriter& writer, Segment& segment, std::size_t size) {
  std::byte* start = writer.next(segment);
  auto& header = *reinterpret_cast<RecordHeader*>(start);
  header.payload_size = static_cast<std::uint16_t>(size);
  header.packet = {};
  return start + payload_offset(false, size);
}

std::size_t next_size(std::mt19937& random) {
  return random() % 64 == 0 ? random() % (kMaxPayload + 1) : random() % 200;
}

TEST(Ring, CarriesRecordsOfAllSizesInOrderBetweenThreadsOverManyLaps) {
  constexpr int kRecords = 30'000;
  const SegmentPair pair;
  std::thread producer([&] {
    RingWriter writer;
    std::mt19937 random(1);  // NOLINT(cert-msc*): both sides must draw the same sizes.
    for (int record = 0; record < kRecords; ++record) {
      const std::size_t size = next_size(random);
      while (!writer.has_room(record_size(false, size), pair.reader.get()))
        std::this_thread::yield();
      std::fill_n(begin_record(writer, *pair.writer, size), size, static_cast<std::byte>(record));
      writer.publish(*pair.writer, record_size(false, size));
    }
  });
  RingReader reader;
  std::mt19937 random(1);  // NOLINT(cert-msc*)
  int intact = 0;
  for (int expected = 0; expected < kRecords; ++expected) {
    while (!reader.has_record(*pair.writer)) std::this_thread::yield();
    Record record;
    const bool read = reader.read(*pair.writer, 1, record);
    const auto size = static_cast<std::ptrdiff_t>(next_size(random));
    const auto& payload = record.arrival.payload;
    if (read && std::ssize(payload) == size &&
        std::ranges::count(payload, static_cast<std::byte>(expected)) == size) {
      ++intact;
    }
    reader.advance(record.size);
    reader.release(*pair.reader);
  }
  producer.join();
  EXPECT_EQ(intact, kRecords);
}

TEST(Ring, NeverTakesOldPayloadForARecord) {
  const SegmentPair pair;
  RingWriter writer;
  RingReader reader;
  const auto pass = [&](std::size_t size) {
    writer.publish(*pair.writer, record_size(false, size));
    ASSERT_TRUE(reader.has_record(*pair.writer));
    reader.advance(record_size(false, size));
    ASSERT_FALSE(reader.has_record(*pair.writer));
  };
  // The first lap's payload holds, on each line, the stamp that the second lap will use there.
  constexpr std::size_t kSize = 4096 - kCacheLine;
  while (writer.written() < kRingSize) {
    std::byte* payload = begin_record(writer, *pair.writer, kSize);
    for (std::size_t at = 0; at < kSize; at += kCacheLine) {
      const std::uint32_t stamp = stamp_at(writer.written() + kCacheLine + at + kRingSize);
      std::memcpy(payload + at, &stamp, sizeof stamp);
    }
    pass(kSize);
  }
  while (writer.written() < 2 * kRingSize) pass(0);
}

TEST(Ring, RefusesARecordThatClaimsMoreThanAnyHolds) {
  const SegmentPair pair;
  RingWriter writer;
  begin_record(writer, *pair.writer, kMaxPayload + 1);
  writer.publish(*pair.writer, kCacheLine);
  Record record;
  EXPECT_FALSE(RingReader().read(*pair.writer, 1, record));
}

TEST(AckLog, GivesTheLastAckOfEachRunAndRefusesToOverwriteUnreadOnes) {
  const SegmentPair pair;
  AckWriter writer;
  AckReader reader;
  for (std::uint32_t lap = 0; lap < 20; ++lap) {
    for (std::uint32_t at = 0; at < kAckLogSize; ++at) {
      ASSERT_TRUE(writer.has_room(*pair.reader));
      writer.append(*pair.writer, at < 10 ? 7 : 8, lap + at);
    }
    ASSERT_FALSE(writer.has_room(*pair.reader));
    ASSERT_EQ(reader.newest(*pair.writer).bits, writer.latest().bits);

    std::vector<std::pair<std::uint32_t, std::uint32_t>> taken;
    reader.take_until(writer.latest(), *pair.reader, *pair.writer,
                      [&](AckWord ack) { taken.emplace_back(ack.qp_index(), ack.psn()); });
    ASSERT_EQ(taken, (decltype(taken){{7, lap + 9}, {8, lap + kAckLogSize - 1}}));
    ASSERT_FALSE(reader.is_new(writer.latest()));
    ASSERT_FALSE(reader.is_new(AckWord::of(1, 7, 0))) << "a stalled writer's record carried it";
    ASSERT_FALSE(reader.is_new(reader.newest(*pair.writer)));
  }
}

// A race seldom falls between two stores, so this writer is stopped there: it cannot write its log.
TEST(AckLog, GivesEachAckOnceItIsLoggedAndNoSooner) {
  const Descriptor file = Descriptor::adopt(memfd_create("writer", MFD_CLOEXEC), "share").value();
  ASSERT_EQ(ftruncate(file.get(), sizeof(AckWriter)), 0);
  const Mapping shared =
      Mapping::of_file(file.get(), sizeof(AckWriter), PROT_READ | PROT_WRITE).value();
  const Mapping segment = Mapping::anonymous(sizeof(Segment)).value();
  AckWriter& writer = *new (shared.as<void>()) AckWriter;
  writer.append(*segment.as<Segment>(), 7, 1);
  ASSERT_EQ(mprotect(segment.as<void>(), sizeof(Segment), PROT_READ), 0);

  const auto append_and_die = [&] {
    prctl(PR_SET_DUMPABLE, 0);
    static_cast<void>(std::signal(SIGSEGV, SIG_DFL));  // A sanitizer has a handler.
    writer.append(*segment.as<Segment>(), 7, 2);
  };
  EXPECT_DEATH(append_and_die(), "");
  EXPECT_EQ(writer.latest().psn(), 1U);
}

TEST(AckLog, GivesEachAckOnceThoughTheWriterReusesItsPlaceAtOnce) {
  const SegmentPair pair;
  AckWriter writer;
  const auto fill = [&] {
    while (writer.has_room(*pair.reader)) {
      writer.append(*pair.writer, writer.written() % 2, writer.written());
    }
  };
  fill();
  std::uint32_t in_order = 0;
  AckReader().take_until(writer.latest(), *pair.reader, *pair.writer, [&](AckWord ack) {
    in_order += ack.psn() == in_order ? 1 : 0;
    fill();
  });
  EXPECT_EQ(in_order, kAckLogSize);
}

TEST(AckLog, GivesEachAckOnceAndInOrderWhetherARecordOrTheLogBringsIt) {
  constexpr std::uint32_t kAcks = 50 * kAckLogSize;
  const SegmentPair pair;
  AckWriter acks;
  const std::jthread acknowledger([&] {
    for (std::uint32_t psn = 0; psn < kAcks; ++psn) {
      while (!acks.has_room(*pair.reader)) std::this_thread::yield();
      acks.append(*pair.writer, psn % 2, psn);  // Two QPs in turn, so that none covers another.
    }
  });
  const std::jthread sender([&](const std::stop_token& stop) {
    for (RingWriter writer; !stop.stop_requested();) {
      if (!writer.has_room(kCacheLine, pair.reader.get())) {
        std::this_thread::yield();
        continue;
      }
      reinterpret_cast<RecordHeader*>(writer.next(*pair.writer))->latest_ack = acks.latest();
      writer.publish(*pair.writer, kCacheLine);
    }
  });
  RingReader ring;
  AckReader log;
  std::uint32_t in_order = 0;
  const auto take_until = [&](AckWord last) {
    if (!log.is_new(last)) return false;
    log.take_until(last, *pair.reader, *pair.writer,
                   [&](AckWord ack) { in_order += ack.psn() == in_order ? 1 : 0; });
    return true;
  };
  while (log.consumed() < kAcks) {
    for (std::size_t read = 0; read < kRingSize && ring.has_record(*pair.writer);
         read += kCacheLine) {
      take_until(ring.read_whole(*pair.writer).header.latest_ack);
      ring.advance(kCacheLine);
      ring.release(*pair.reader);
    }
    if (!take_until(log.newest(*pair.writer))) std::this_thread::yield();
  }
  EXPECT_EQ(in_order, kAcks);
  EXPECT_EQ(log.consumed(), kAcks);
}

}  // namespace
}  // namespace verbena::link
