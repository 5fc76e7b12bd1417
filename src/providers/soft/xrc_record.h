// An XRC target QP, as it lies on its creator's board where every process that serves it can see
// it.
//
// Ordering: no lock spans those processes, so each fact lies within one word, and all accesses are
// sequentially consistent. kHandles is stored last, so an open record is complete, and its count
// never rises from 0 but by create(). That count shares its word with the life in which the target
// was made, so no handle passes to a successor. All that a guest stores shares a word with the
// present life, so none of it outlasts a reset.
#pragma once

#include <algorithm>

#include "link/fabric.h"
#include "transport/host.h"

namespace verbena::soft {

// `Entry` is link::BoardEntry, but for tests that act between one access and the next.
template <class Entry>
class BasicXrcRecord {
 public:
  // What it held within one life.
  struct View {
    transport::Connection connection;
    std::uint64_t domain = 0;
    std::uint32_t life = 0;  // Changes at each reset, after which a guest must start afresh.
    std::uint32_t expected_psn = 0;
  };

  explicit BasicXrcRecord(Entry& entry) : words_(entry) {}

  static bool is_open(const Entry& entry) { return has_handles(entry[kHandles]); }

  // Calls `use` with the record of target `number`, under its link's send lock. Fails with
  // EINPROGRESS until the creator has answered, and with ENOENT if there is no such target.
  template <class Use>
  static Result<void> visit(link::Fabric& fabric, std::uint32_t number, Use use) {
    Result<link::Link*> link = fabric.reach(link::slot_of(number));
    if (link) {
      const Locked locked((*link)->send_lock());
      link::BoardEntry* entry = (*link)->board(link::index_of(number));
      if (entry == nullptr && (*link)->is_open()) {
        return fail(EINPROGRESS, "the process that has qp {:#x} does not answer", number);
      }
      if (entry != nullptr && is_open(*entry)) {
        BasicXrcRecord record(*entry);
        use(record);
        return {};
      }
    }
    return fail(ENOENT, "there is no XRC target {:#x}; one ends with the process that made it",
                number);
  }

  void create(std::uint64_t domain) {
    words_[kAttributes] = 0;  // view() reads these two in the other order.
    words_[kDomain] = domain;
    reset();
    words_[kHandles] = (std::uint64_t{life()} << kLifeShift) | 1;
  }
  // False if the target has ended, or is in another domain.
  [[nodiscard]] bool add_handle(std::uint64_t in_domain) {
    for (std::uint64_t word = words_[kHandles]; has_handles(word) && domain() == in_domain;) {
      if (words_[kHandles].compare_exchange_weak(word, word + 1)) return true;
    }
    return false;
  }
  void remove_handle() { --words_[kHandles]; }

  [[nodiscard]] std::uint64_t domain() const { return words_[kDomain]; }
  [[nodiscard]] std::uint32_t life() const { return life_in(words_[kSequence]); }
  [[nodiscard]] View view() const {
    for (;;) {
      const std::uint32_t first_life = life();
      const std::uint64_t first_domain = domain();
      View seen{unpack(words_[kAttributes]), first_domain, first_life};
      const std::uint64_t sequence = words_[kSequence];
      seen.expected_psn = sequence & wire::kPsnMask;
      if ((sequence & kFailed) != 0) seen.connection.state = IBV_QPS_ERR;
      if (life_in(sequence) == first_life) return seen;
    }
  }

  // These two do nothing if that life has ended. The second puts the target in ERR until a reset.
  void set_expected_psn(std::uint32_t in_life, std::uint32_t psn) {
    set_sequence_bits(in_life, wire::kPsnMask, psn);
  }
  void set_failed(std::uint32_t in_life) { set_sequence_bits(in_life, kFailed, kFailed); }

  // These two are for the program, through a handle.
  void reset() {
    words_[kAttributes] = 0;
    words_[kSequence] = (std::uint64_t{life()} + 1) << kLifeShift;
  }
  void set_connection(const transport::Connection& connection) {
    words_[kAttributes] = std::uint64_t{static_cast<unsigned>(connection.state)} |
                          (std::uint64_t{connection.mtu_shift} << 3) |
                          (std::uint64_t{connection.min_rnr_timer} << 8) |
                          (std::uint64_t{connection.max_reads_in} << 16) |
                          (std::uint64_t{connection.access & 0xffff} << 24) |
                          (std::uint64_t{connection.dest_qp} << 40);
  }

 private:
  enum Word : std::uint8_t { kHandles, kDomain, kAttributes, kSequence };
  static constexpr unsigned kLifeShift = 32;
  static constexpr std::uint64_t kFailed = wire::kPsnMask + 1;  // In kSequence, above the PSN.

  static bool has_handles(std::uint64_t word) { return static_cast<std::uint32_t>(word) != 0; }
  static std::uint32_t life_in(std::uint64_t word) {
    return static_cast<std::uint32_t>(word >> kLifeShift);
  }
  void set_sequence_bits(std::uint32_t in_life, std::uint64_t mask, std::uint64_t bits) {
    std::uint64_t word = words_[kSequence];
    while (life_in(word) == in_life &&
           !words_[kSequence].compare_exchange_weak(word, (word & ~mask) | (bits & mask))) {
    }
  }
  // Another process may have written it, so each field is brought within its bounds.
  static transport::Connection unpack(std::uint64_t word) {
    const auto field = [&](unsigned at, unsigned width, unsigned least, unsigned most) {
      return static_cast<std::uint8_t>(
          std::clamp<std::uint64_t>((word >> at) % (1U << width), least, most));
    };
    return {.state = static_cast<ibv_qp_state>(field(0, 3, IBV_QPS_RESET, IBV_QPS_ERR)),
            .service = wire::Service::kXrc,
            .mtu_shift = field(3, 5, 8, 12),
            .min_rnr_timer = field(8, 8, 0, 31),
            .max_reads_in = field(16, 8, 0, transport::kMaxReadsIn),
            .has_own_receives = false,
            .dest_qp = static_cast<std::uint32_t>(word >> 40),
            .access = static_cast<std::uint16_t>(word >> 24)};
  }

  Entry& words_;
};

using XrcRecord = BasicXrcRecord<link::BoardEntry>;

}  // namespace verbena::soft
