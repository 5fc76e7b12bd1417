// Lock-free structures, each raced from two threads. docs/testing.md lists them all.
#include "unit/race.h"

#include <gtest/gtest.h>

#include <deque>
#include <filesystem>
#include <functional>
#include <thread>
#include <vector>

#include "link/link_list.h"
#include "providers/soft/xrc_record.h"
#include "stats/board.h"
#include "stats/snapshot.h"
#include "transport/key_table.h"

namespace verbena {
namespace {

// Runs `step` over and over until the result is destroyed.
template <class Step>
std::jthread keep_doing(Step step) {
  const auto started = std::make_shared<std::atomic<bool>>(false);
  std::jthread thread([step, started](const std::stop_token& stop) {
    *started = true;
    for (unsigned count = 1; !stop.stop_requested(); ++count) {
      step();
      if (count % 1024 == 0) std::this_thread::yield();
    }
  });
  while (!*started) std::this_thread::yield();
  return thread;
}

TEST(LinkListRace, AWalkMeetsALinkThatMovesDownMeanwhile) {
  // Link N joins in round N and leaves two rounds later, having moved down into a gap.
  constexpr unsigned kRounds = 300'000;
  std::vector<unsigned> links(kRounds + 1);
  link::LinkList<unsigned> list;
  std::atomic<unsigned> newest = 0;
  std::atomic<int> misses = 0;
  list.add(links[0]);
  {
    const std::jthread walker = keep_doing([&] {
      const unsigned wanted = newest;
      bool met = false;
      list.for_each([&](const unsigned& link) { met = met || &link == &links[wanted]; });
      if (!met && newest <= wanted + 1) ++misses;
    });
    for (unsigned round = 1; round <= kRounds; ++round) {
      list.add(links[round]);
      newest = round;
      if (round >= 2) list.remove(links[round - 2]);
    }
  }
  EXPECT_EQ(misses, 0);
  EXPECT_EQ(list.size(), 2U);
}

TEST(KeyTableRace, NoCopyOutlastsARevocationThatWaitsForTheLocksHolder) {
  constexpr std::size_t kRounds = 4000;  // Enough for entries to be reused.
  const auto keys = std::make_unique<transport::KeyTable>(1);
  std::vector<std::byte> regions(kRounds, std::byte{1});  // Each is cleared once it is revoked.
  SpinLock link_lock;
  std::atomic<std::uint32_t> current_key = 0;
  std::atomic<std::uint32_t> used_key = 0;
  std::atomic<int> late_reads = 0;
  {
    const std::jthread copier = keep_doing([&] {
      const Locked locked(link_lock);
      const std::uint32_t key = current_key.load(std::memory_order_relaxed);
      const volatile std::byte* region = keys->plain_bytes({.key = key, .length = 1});
      if (region == nullptr) return;
      used_key.store(key, std::memory_order_relaxed);
      for (int read = 0; read < 200; ++read) {
        if (*region == std::byte{0}) ++late_reads;
      }
    });
    for (std::byte& region : regions) {
      const std::uint32_t key =
          keys->add_region({.length = 1, .host = reinterpret_cast<std::uintptr_t>(&region)})
              .value();
      current_key.store(key, std::memory_order_relaxed);
      linger_until([&] { return used_key.load(std::memory_order_relaxed) == key; });
      ASSERT_TRUE(keys->revoke(key));
      link_lock.wait_for_holder();
      region = std::byte{0};
      keys->recycle(key);
    }
  }
  EXPECT_EQ(late_reads, 0);
}

TEST(XrcRecordRace, AGuestNeverUndoesAReset) {
  link::BoardEntry entry{};
  soft::XrcRecord record(entry);
  record.create(1);
  const std::uint32_t first_life = record.life();
  // The guest's PSN is its life, so one that lands in a later life shows.
  const std::jthread guest = keep_doing([&] {
    const std::uint32_t life = record.life();
    record.set_expected_psn(life, life);
  });
  for (std::uint32_t life = first_life + 1; life < 300'000; ++life) {
    record.reset();
    const std::uint32_t psn = record.view().expected_psn;
    ASSERT_TRUE(psn == 0 || psn == life) << psn << " in life " << life;
    ASSERT_EQ(record.life(), life);
  }
}

TEST(XrcRecordRace, AGuestsFailureCountsOnlyInTheLifeThatItSaw) {
  link::BoardEntry entry{};
  soft::XrcRecord record(entry);
  record.create(1);
  const soft::XrcRecord::View seen = record.view();
  record.reset();
  record.set_connection({.state = IBV_QPS_RTR, .dest_qp = 7});
  record.set_failed(seen.life);
  EXPECT_EQ(record.view().connection.state, IBV_QPS_RTR);

  // Neither another guest nor a modification that was already under way hides a failure.
  record.set_failed(record.life());
  record.set_expected_psn(record.life(), wire::kPsnMask + 6);
  record.set_connection({.state = IBV_QPS_RTR, .dest_qp = 8});
  EXPECT_EQ(record.view().connection.state, IBV_QPS_ERR);
  EXPECT_EQ(record.view().expected_psn, 5U);

  record.reset();
  EXPECT_EQ(record.view().connection.state, IBV_QPS_RESET);
}

// A word of a board, on which another process acts just before a chosen access.
struct ContestedWord {
  static inline int accesses_until_rival = -1;
  static inline std::function<void()> rival;

  static void access() {
    if (accesses_until_rival < 0) return;
    if (accesses_until_rival-- == 0) rival();
  }
  // NOLINTNEXTLINE(google-explicit-constructor): it stands in for std::atomic.
  operator std::uint64_t() const {
    access();
    return value;
  }
  ContestedWord& operator=(std::uint64_t wanted) {
    access();
    value = wanted;
    return *this;
  }
  void operator--() { *this = value - 1; }
  bool compare_exchange_weak(std::uint64_t& expected, std::uint64_t wanted) {
    access();
    if (std::exchange(expected, value) != value) return false;
    value = wanted;
    return true;
  }

  std::uint64_t value = 0;
};
using ContestedEntry = std::array<ContestedWord, std::tuple_size_v<link::BoardEntry>>;
using ContestedRecord = soft::BasicXrcRecord<ContestedEntry>;

// Has `rival` act before each access of `act` in turn, on a target in domain 1 that is connected to
// the QP whose number is its life. `check` gets what `act` returned.
template <class Act, class Rival, class Check>
void for_each_interleaving(Act act, Rival rival, Check check) {
  for (int place = 0;; ++place) {
    ContestedEntry entry{};
    ContestedRecord record(entry);
    record.create(1);
    record.set_connection({.dest_qp = record.life()});
    ContestedWord::rival = [&] { rival(record); };
    ContestedWord::accesses_until_rival = place;
    const auto result = act(record);
    if (std::exchange(ContestedWord::accesses_until_rival, -1) >= 0) return;
    SCOPED_TRACE(place);
    check(result);
  }
}

TEST(XrcRecordRace, AGuestNeverSeesOneLifesConnectionInAnother) {
  for_each_interleaving(
      [](ContestedRecord& record) { return record.view(); },
      [](ContestedRecord& record) {
        record.reset();
        record.set_connection({.dest_qp = record.life()});
      },
      [](const ContestedRecord::View& view) { EXPECT_EQ(view.connection.dest_qp, view.life); });
}

TEST(XrcRecordRace, AGuestNeverSeesOneTargetsConnectionInItsSuccessorsDomain) {
  ContestedRecord::View view;
  for_each_interleaving(
      [](ContestedRecord& record) {
        record.create(2);
        return true;
      },
      [&](ContestedRecord& record) { view = record.view(); },
      [&](bool) { EXPECT_TRUE(view.domain == 1 || view.connection.dest_qp == 0); });
}

TEST(XrcRecordRace, NoHandleIsAddedToASuccessorInAnotherDomain) {
  for_each_interleaving([](ContestedRecord& record) { return record.add_handle(1); },
                        [](ContestedRecord& record) {
                          record.remove_handle();
                          record.create(2);
                        },
                        [](bool added) { EXPECT_FALSE(added); });
}

TEST(XrcRecordRace, NoHandleIsLostOrAddedAfterTheLast) {
  link::BoardEntry entry{};
  soft::XrcRecord record(entry);
  std::atomic<int> unsound = 0;
  {
    const std::jthread opener = keep_doing([&] {
      if (!record.add_handle(1)) return;
      if (!soft::XrcRecord::is_open(entry)) ++unsound;
      record.remove_handle();
    });
    for (int round = 0; round < 300'000; ++round) {
      if (soft::XrcRecord::is_open(entry)) continue;
      record.create(1);
      ASSERT_TRUE(record.add_handle(1));
      record.remove_handle();
      ASSERT_TRUE(soft::XrcRecord::is_open(entry));
      record.remove_handle();
    }
  }
  EXPECT_EQ(unsound, 0);
  EXPECT_FALSE(record.add_handle(1));
}

int statistics_descriptor() {
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    if (std::filesystem::read_symlink(entry).string().find(stats::kFileName) != std::string::npos)
      return std::stoi(entry.path().filename());
  }
  return -1;
}

TEST(StatisticsRace, AQpThatGoesDuringAReadingCountsOnce) {
  constexpr std::uint64_t kQps = 400;
  const stats::Share share;
  std::deque<stats::Slot<stats::QpRecord>> records(kQps);
  for (auto& record : records) record->traffic.issue(stats::Verb::kSend, 8);
  const int descriptor = statistics_descriptor();

  // One goes for each reading, since a reader that is disturbed again and again gives up.
  for (std::uint64_t round = 0; round < kQps; ++round) {
    const std::jthread retirer([&] {
      const Nanoseconds end = read_clock() + static_cast<Nanoseconds>(round % 40) * kMicrosecond;
      linger_until([&] { return read_clock() >= end; });
      records.pop_back();
    });
    const stats::Totals totals = stats::read_snapshot(descriptor).value().totals;
    ASSERT_EQ(totals.queue_pairs, kQps);
    ASSERT_EQ(totals.issued().bytes, 8 * kQps);
  }
}

TEST(StatisticsRace, AReadingThatQpsKeepDisturbingIsExactOrSaysThatItIsNot) {
  constexpr std::uint64_t kQps = 8000;
  const stats::Share share;
  std::deque<stats::Slot<stats::QpRecord>> records(kQps);
  const int descriptor = statistics_descriptor();
  {
    std::atomic<bool> all_have_gone = false;
    const std::jthread retirer = keep_doing([&] {
      if (!records.empty()) records.pop_back();
      all_have_gone = records.empty();
      linger_until([] { return false; });
    });
    for (stats::Totals seen; !seen.is_blurred && !all_have_gone;) {
      seen = stats::read_snapshot(descriptor).value().totals;
      ASSERT_TRUE(seen.queue_pairs == kQps || !seen.is_exact()) << seen.queue_pairs;
      ASSERT_FALSE(seen.is_partial) << "that would fail a run under --strict";
    }
  }
  const stats::Totals calm = stats::read_snapshot(descriptor).value().totals;
  EXPECT_EQ(calm.queue_pairs, kQps);
  EXPECT_TRUE(calm.is_exact());
}

}  // namespace
}  // namespace verbena
