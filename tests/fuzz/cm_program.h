// A correct user of librdmacm, which listens, connects, answers and hangs up as the input says, and
// checks every event against what it has done.
#pragma once

#include <rdma/rdma_cma.h>

#include <cstdint>
#include <vector>

#include "fuzz/input.h"

namespace verbena::fuzz {

class CmProgram {
 public:
  static constexpr std::uint16_t kPort = 7471;

  // It listens in the TCP and UDP port spaces from the start.
  explicit CmProgram(Input& input);
  ~CmProgram();
  CmProgram(const CmProgram&) = delete;
  CmProgram& operator=(const CmProgram&) = delete;

  // To kPeerHost.
  void connect(Input& input);
  void take_events(Input& input);
  // Some call on one of the ids, which may well be refused in its state.
  void call(Input& input);

 private:
  struct Id {
    rdma_cm_id* id;
    std::uint32_t events = 0;  // A bit for each type that it has had.
  };

  rdma_cm_id* create(rdma_port_space space);
  void check(const rdma_cm_event& event);

  rdma_event_channel* channel_;
  std::vector<Id> ids_;
};

}  // namespace verbena::fuzz
