// Random send requests, and the two ways of posting one.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "compare/loop.h"

namespace verbena::model {

// SplitMix64, so that a seed means the same with every standard library.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : state_(seed) {}
  std::uint64_t any() {
    std::uint64_t value = state_ += 0x9e37'79b9'7f4a'7c15;
    value = (value ^ value >> 30) * 0xbf58'476d'1ce4'e5b9;
    value = (value ^ value >> 27) * 0x94d0'49bb'1331'11eb;
    return value ^ value >> 31;
  }
  std::uint32_t between(std::uint64_t least, std::uint64_t most) {
    return static_cast<std::uint32_t>(least + any() % (most - least + 1));
  }
  bool one_in(std::uint32_t count) { return any() % count == 0; }

 private:
  std::uint64_t state_;
};

// What a sequence may use: opcodes (send, send-imm, send-inv, write, write-imm, read, swap, add),
// flags (fence, solicited, inline), and `empty` for messages and receives with no scatter list.
class Repertoire {
 public:
  explicit Repertoire(std::set<std::string> words);

  [[nodiscard]] bool has(const std::string& word) const { return words_.contains(word); }
  std::vector<ibv_wr_opcode> opcodes;
  std::uint64_t send_ops = 0;

 private:
  std::set<std::string> words_;
};

inline constexpr std::uint32_t kMaxInline = 96;

struct Request {
  ibv_send_wr wr{};  // Without its scatter list and its link.
  std::vector<ibv_sge> pieces;
  std::uint32_t length = 0;

  [[nodiscard]] bool is_send() const;
  [[nodiscard]] bool needs_receive() const;
};

// Up to `max_count` pieces of the loop's memory, none empty, with `length` bytes in all.
std::vector<ibv_sge> random_pieces(Dice& dice, const Loop& loop, std::uint32_t length,
                                   std::uint32_t max_count);
Request random_request(Dice& dice, const Loop& loop, int side, const Repertoire& repertoire);

int post_as_list(ibv_qp* qp, std::vector<Request>& requests);
// Between ibv_wr_start and ibv_wr_complete. `dice` picks among the setters that would do.
void build(ibv_qp_ex* qp, const Request& request, Dice& dice);

}  // namespace verbena::model
