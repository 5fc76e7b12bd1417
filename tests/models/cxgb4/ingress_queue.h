// A completion ring and its doorbell, as the adapter sees them.
#pragma once

#include "cxgb4/bytes.h"
#include "harness/machine.h"

namespace verbena::model::chelsio {

struct Completion {
  std::uint32_t qp_number = 0;
  bool is_send = false;
  std::uint32_t opcode = 0;
  std::uint32_t status = 0;
  std::uint32_t length = 0;
  std::uint32_t key = 0;
  std::uint32_t position = 0;   // A send's request index, or a receive's sequence number.
  std::uint32_t immediate = 0;  // As it lay in the request.
  bool is_solicited = false;
};

class IngressQueue {
 public:
  // Sets cq.entries as the kernel does.
  IngressQueue(Cq& cq, std::uint32_t id, std::uint32_t id_mask);

  [[nodiscard]] std::uint32_t size() const { return size_; }
  [[nodiscard]] const Memory& ring() const { return ring_; }
  [[nodiscard]] const Memory& doorbell() const { return doorbell_; }

  void write(const Completion& completion);
  // What the kernel does to each CQ of a QP that has failed.
  void ask_for_flush();

  void rang(std::size_t offset);
  // Reads a plain page's last store.
  void catch_up();

 private:
  enum class Armed : std::uint8_t { kNo, kForSolicited, kForAny };

  Cq& cq_;
  std::uint32_t name_in_doorbell_;
  std::uint32_t size_;
  Memory ring_;
  Memory doorbell_{kPageSize, Memory::Kind::kDoorbell};
  std::uint64_t written_ = 0;
  std::uint64_t credited_ = 0;  // Known only if the page is trapped.
  Armed armed_ = Armed::kNo;
};

}  // namespace verbena::model::chelsio
