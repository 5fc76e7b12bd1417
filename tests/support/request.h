// A send-queue request, described once and posted through either API.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <initializer_list>

#include "support/buffer.h"

namespace verbena::test {

// Flush is newer than the oldest headers that the project builds with.
inline constexpr auto kWrFlush = static_cast<ibv_wr_opcode>(14);
inline constexpr auto kWcFlush = static_cast<ibv_wc_opcode>(8);
inline constexpr std::uint64_t kQpWithFlush = 1U << 11U;
inline constexpr unsigned kAccessFlushGlobal = 1U << 8U;
inline constexpr unsigned kAccessFlushPersistent = 1U << 9U;
inline constexpr std::uint8_t kFlushGlobal = 1;
inline constexpr std::uint8_t kFlushPersistent = 2;

inline constexpr std::uint32_t kQkey = 0x11223344;

// Of fixed size, so that posting allocates nothing.
class SgeList {
 public:
  SgeList() = default;
  SgeList(std::initializer_list<ibv_sge> entries);

  void push_back(const ibv_sge& entry) { entries_.at(size_++) = entry; }
  [[nodiscard]] ibv_sge* data() { return entries_.data(); }
  [[nodiscard]] int size() const { return size_; }

 private:
  std::array<ibv_sge, 32> entries_{};
  int size_ = 0;
};

struct Request {
  ibv_wr_opcode opcode = IBV_WR_SEND;
  SgeList local;
  Remote remote;
  std::uint64_t id = 0;
  unsigned flags = IBV_SEND_SIGNALED;
  std::uint32_t immediate = 0;
  std::uint32_t key = 0;  // The key to invalidate, or the one that a bind gives its window.
  std::uint64_t compare_or_add = 0;
  std::uint64_t swap = 0;
  ibv_mw* window = nullptr;
  ibv_mw_bind_info binding{};
  std::uint32_t flush_length = 0;
  std::uint8_t flush_type = kFlushGlobal;
};

// What UD and XRC requests say about their destination.
struct Destination {
  ibv_ah* ah = nullptr;
  std::uint32_t qp_num = 0;
  std::uint32_t qkey = kQkey;
  std::uint32_t srq_num = 0;
};

// The result points into `request`.
ibv_send_wr to_send_wr(Request& request, ibv_qp_type type, const Destination& destination = {});

// Adds the request to an open batch.
void build(ibv_qp_ex* qp, Request request, const Destination& destination = {});

// These return the verb's result, and fail the test if a refusal does not set bad_wr.
int try_post_send(ibv_qp* qp, ibv_send_wr wr);
int try_post_receive(ibv_qp* qp, SgeList entries, std::uint64_t id = 0);
int try_post_receive(ibv_srq* srq, SgeList entries, std::uint64_t id = 0);

}  // namespace verbena::test
