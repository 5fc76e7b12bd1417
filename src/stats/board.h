// Publishing this process's statistics, for `verbena ps` and for the run's totals. The memory
// exists while anything has a share of it. If it cannot be shared it is private, so only memory can
// fail.
#pragma once

#include <cstdint>

#include "stats/layout.h"
#include "stats/net_counters.h"

namespace verbena::stats {

class Board;

// Counts towards --summary, and for kStrictError makes `verbena run --strict` fail. Any thread may
// call it, under any lock, with or without an open device.
void count(Event event) noexcept;

class Share {
 public:
  Share();
  ~Share();
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;

  [[nodiscard]] Header& header() const;
  [[nodiscard]] NetCounters& net_counters() const;
  // In a forked child, where nobody sees what is written to it.
  [[nodiscard]] bool is_inherited() const;

 private:
  friend class UntypedSlot;
  Board* board_;
};

class UntypedSlot {
 public:
  UntypedSlot(const UntypedSlot&) = delete;
  UntypedSlot& operator=(const UntypedSlot&) = delete;

  [[nodiscard]] std::uint32_t index() const { return index_; }
  [[nodiscard]] bool is_inherited() const { return share_.is_inherited(); }
  // Trades an inherited slot for an empty one in this process's own memory.
  void renew();

 protected:
  explicit UntypedSlot(RecordKind kind);
  ~UntypedSlot();
  [[nodiscard]] void* memory() const { return memory_; }

 private:
  void* memory_ = nullptr;
  Share share_;
  std::uint32_t index_ = 0;
  RecordKind kind_;
};

// One object's record, zeroed but for its kind. A QP's traffic stays in the totals when it goes.
template <class Record>
class Slot : public UntypedSlot {
 public:
  static_assert(sizeof(Record) <= kSlotSize);
  Slot() : UntypedSlot(Record::kKind) {}

  Record* operator->() const { return static_cast<Record*>(memory()); }
  Record& operator*() const { return *operator->(); }
};

}  // namespace verbena::stats
