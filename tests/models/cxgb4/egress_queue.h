// A send or receive ring and its doorbell, as the adapter sees them.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "cxgb4/bytes.h"
#include "harness/machine.h"

namespace verbena::model::chelsio {

using Entry = std::vector<std::byte>;

class EgressQueue {
 public:
  enum class Side : std::uint8_t { kSend, kReceive };

  EgressQueue(Side side, std::uint32_t id, std::uint32_t id_mask, std::uint32_t qp_number,
              std::uint32_t requests);

  [[nodiscard]] std::uint32_t size() const { return size_; }
  [[nodiscard]] const Memory& ring() const { return ring_; }
  [[nodiscard]] const Memory& doorbell() const { return doorbell_; }
  void set_error_byte() { ring_.bytes()[slots_ * kSlotSize + kErrorByte] = std::byte{1}; }

  // A store to a trapped doorbell page.
  void rang(std::size_t offset);
  // Brings `fetched` up to date, whichever kind of page this is.
  void catch_up(bool is_in_lockstep);

  std::deque<Entry> fetched;

 private:
  static constexpr std::size_t kSlotSize = 64;

  [[nodiscard]] Bytes slot(std::size_t ahead) const;
  [[nodiscard]] std::size_t slots_of_next() const;
  void fetch_next();
  void announce(std::size_t slots);
  void read_plain_page(bool is_in_lockstep);
  void check_copy();
  void erase_spent();
  [[noreturn]] void complain(const std::string& what) const;

  Side side_;
  std::uint32_t qp_number_;
  std::uint32_t size_;  // In requests, one of which is never used.
  std::size_t slots_;
  Memory ring_;
  Memory doorbell_{kPageSize, Memory::Kind::kDoorbell};
  // A queue has 128 bytes of the page to itself, or else names itself at the first doorbell.
  std::optional<std::size_t> segment_;
  std::uint32_t name_in_doorbell_ = 0;

  std::size_t next_slot_ = 0;
  std::size_t announced_ = 0;  // Slots rung for and not yet fetched.
  std::uint16_t next_index_ = 0;
  std::vector<Bytes> spent_;
  Entry expected_copy_;  // What the doorbell's window must hold once its stores are over.
};

}  // namespace verbena::model::chelsio
