#include "stats/snapshot.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

namespace verbena::stats {
namespace {

using RawSlot = std::array<std::byte, kSlotSize>;

template <class Record>
void keep_if(const RawSlot& raw, std::uint32_t slot, std::map<std::uint32_t, Record>& records) {
  Record record{};
  std::memcpy(&record, raw.data(), sizeof record);
  if (record.kind == Record::kKind) records.emplace_hint(records.end(), slot, record);
}

// With pread: a mapping would fault if the file shrank, and fill the holes that we read.
void read_records(int descriptor, const Header& header, Snapshot& snapshot) {
  constexpr std::uint32_t kBatch = 256;
  std::vector<RawSlot> batch(kBatch);
  const std::uint32_t count = std::min(header.slot_count, kMaxSlots);
  for (std::uint32_t before = 0; before < count; before += kBatch) {
    const ssize_t size =
        pread(descriptor, batch.data(), std::min(kBatch, count - before) * kSlotSize,
              static_cast<off_t>(kHeaderSize + before * kSlotSize));
    if (size <= 0) return;
    for (std::uint32_t place = 0; place < size / kSlotSize; ++place) {
      const std::uint32_t slot = before + place + 1;
      if (slot == header.retiring_slot()) continue;
      keep_if(batch[place], slot, snapshot.queue_pairs);
      keep_if(batch[place], slot, snapshot.completion_queues);
      keep_if(batch[place], slot, snapshot.shared_queues);
    }
  }
}

Result<void> read_header(int descriptor, Header& header) {
  // Only memory has seals, and reading it cannot block.
  if (fcntl(descriptor, F_GET_SEALS) < 0 ||
      pread(descriptor, &header, sizeof header, 0) != sizeof header || header.magic != kMagic) {
    return fail(EINVAL, "these are not Verbena's statistics");
  }
  if (header.version != kLayoutVersion) {
    return fail(EPROTO, "its statistics have layout {}, but this verbena reads {}", header.version,
                kLayoutVersion);
  }
  return {};
}

Snapshot assemble(int descriptor, const Header& header) {
  const Header::Retired& retired = header.retired.at(header.retired_version() % 2);
  Snapshot snapshot{.pid = header.pid,
                    .fabric = printable({header.fabric.data(), header.fabric.size()}),
                    .totals = {.processes = header.is_first != 0 ? 1U : 0U,
                               .queue_pairs = retired.queue_pairs,
                               .traffic = retired.traffic,
                               .events = header.events,
                               .net = header.net,
                               .is_partial = header.is_partial != 0}};
  read_records(descriptor, header, snapshot);
  snapshot.totals.queue_pairs += snapshot.queue_pairs.size();
  for (const auto& [slot, record] : snapshot.queue_pairs) snapshot.totals.traffic += record.traffic;
  const std::uint64_t kept = std::min<std::uint64_t>(header.reason_count, header.reasons.size());
  for (std::uint64_t age = kept; age > 0; --age) {
    const Reason& reason = header.reasons.at((header.reason_count - age) % header.reasons.size());
    snapshot.reasons.push_back(
        {reason.qp_number, printable({reason.text.data(), reason.text.size()})});
  }
  return snapshot;
}

Tally sum_of(const Traffic& traffic, Tally Traffic::Both::*side) {
  Tally sum{};
  for (const Traffic::Both& both : traffic.verbs) {
    sum = {sum.operations + (both.*side).operations, sum.bytes + (both.*side).bytes};
  }
  return sum;
}

}  // namespace

Totals& Totals::operator+=(const Totals& other) {
  processes += other.processes;
  queue_pairs += other.queue_pairs;
  traffic += other.traffic;
  for (std::size_t event = 0; event < kEventCount; ++event) events[event] += other.events[event];
  for (std::size_t counter = 0; counter < net.size(); ++counter) net[counter] += other.net[counter];
  is_partial = is_partial || other.is_partial;
  is_blurred = is_blurred || other.is_blurred;
  return *this;
}

Tally Totals::issued() const { return sum_of(traffic, &Traffic::Both::issued); }

Tally Totals::served() const { return sum_of(traffic, &Traffic::Both::served); }

Result<Snapshot> read_snapshot(int descriptor) {
  constexpr int kTries = 8;
  Header header{};
  VERBENA_TRY(read_header(descriptor, header));
  for (int tries = 1;; ++tries) {
    // Ordering: the word changes after a QP joins the totals and before its slot is cleared. So if
    // it is the same before and after all else is read, each QP counts once. One read copies its
    // bytes in no particular order, and so cannot serve for both the word and the totals.
    const std::uint64_t retirement = header.retirement;
    VERBENA_TRY(read_header(descriptor, header));
    Snapshot snapshot = assemble(descriptor, header);
    VERBENA_TRY(read_header(descriptor, header));
    if (header.retirement == retirement) return snapshot;
    if (tries == kTries) {
      snapshot.totals.is_blurred = true;
      return snapshot;
    }
  }
}

std::string printable(std::string_view foreign) {
  std::string safe(foreign.substr(0, foreign.find('\0')));
  std::ranges::replace_if(
      safe, [](char c) { return c < ' ' || c > '~'; }, '?');
  return safe;
}

}  // namespace verbena::stats
