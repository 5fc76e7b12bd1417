// Two connected QPs on the model, used only through the public verbs.
#pragma once

#include <gmock/gmock.h>
#include <infiniband/verbs.h>

#include <string>
#include <vector>

#include "harness/control.h"

namespace verbena::model::chelsio {

inline constexpr std::uint32_t kDepth = 7;  // The smallest that the driver grants.

struct End {
  ibv_cq* cq = nullptr;
  ibv_qp* qp = nullptr;
  std::vector<std::uint8_t> memory = std::vector<std::uint8_t>(4096);
  ibv_mr* region = nullptr;

  [[nodiscard]] ibv_sge piece(std::size_t offset, std::uint32_t length) const {
    return {reinterpret_cast<std::uintptr_t>(&memory[offset]), length, region->lkey};
  }
  [[nodiscard]] std::string text(std::size_t offset, std::size_t length) const {
    return {reinterpret_cast<const char*>(&memory[offset]), length};
  }
  // Puts the text there, and returns the piece that holds it.
  ibv_sge holding(std::size_t offset, std::string_view text);

  int post(ibv_send_wr request, std::vector<ibv_sge> pieces = {}) const;
  int receive(std::uint64_t wr_id, std::vector<ibv_sge> pieces = {}) const;
  // Lets the adapter run, and takes all that there is, two at a time.
  [[nodiscard]] std::vector<ibv_wc> completions() const;
  [[nodiscard]] ibv_qp_state state() const;
  [[nodiscard]] int move_to(ibv_qp_state state) const;
};

class Connection : public testing::Test {
 protected:
  void SetUp() override;
  void TearDown() override;

  ibv_qp* create_qp(ibv_cq* send_cq, ibv_cq* receive_cq, std::uint32_t depth = kDepth);
  // Replaces both QPs.
  void reconnect(std::uint32_t depth = kDepth);
  ibv_mr* register_memory(End& end);
  // Takes and acknowledges the completion events that are waiting.
  int take_events();

  // A signaled request from `near`, whose remote address is the start of `far`'s memory.
  [[nodiscard]] ibv_send_wr request(std::uint64_t wr_id, ibv_wr_opcode opcode,
                                    unsigned flags = IBV_SEND_SIGNALED) const;

  ibv_context* context = nullptr;
  ibv_pd* pd = nullptr;
  ibv_comp_channel* channel = nullptr;
  End near;
  End far;
};

// The stock provider must pass these too, which is what vouches for the model.
using AnyProvider = Connection;
using OurProvider = Connection;

std::string last_reason();
bool traps_doorbells();

inline auto is(std::uint64_t wr_id, ibv_wc_opcode opcode, ibv_wc_status status = IBV_WC_SUCCESS) {
  return testing::AllOf(testing::Field("wr_id", &ibv_wc::wr_id, wr_id),
                        testing::Field("opcode", &ibv_wc::opcode, opcode),
                        testing::Field("status", &ibv_wc::status, status));
}
inline auto is_flushed(std::uint64_t wr_id, ibv_wc_opcode opcode) {
  return is(wr_id, opcode, IBV_WC_WR_FLUSH_ERR);
}

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

}  // namespace verbena::model::chelsio
