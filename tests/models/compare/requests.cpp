#include "compare/requests.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

namespace verbena::model {
namespace {

struct Operation {
  const char* word;
  ibv_wr_opcode opcode;
  std::uint64_t send_ops_flag;
};
constexpr auto kOperations = std::to_array<Operation>({
    {"send", IBV_WR_SEND, IBV_QP_EX_WITH_SEND},
    {"send-imm", IBV_WR_SEND_WITH_IMM, IBV_QP_EX_WITH_SEND_WITH_IMM},
    {"send-inv", IBV_WR_SEND_WITH_INV, IBV_QP_EX_WITH_SEND_WITH_INV},
    {"write", IBV_WR_RDMA_WRITE, IBV_QP_EX_WITH_RDMA_WRITE},
    {"write-imm", IBV_WR_RDMA_WRITE_WITH_IMM, IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM},
    {"read", IBV_WR_RDMA_READ, IBV_QP_EX_WITH_RDMA_READ},
    {"swap", IBV_WR_ATOMIC_CMP_AND_SWP, IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP},
    {"add", IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD},
});

// Lengths around a multiple of the MTU are where a count of packets goes wrong.
std::uint32_t random_length(Dice& dice, std::uint32_t most) {
  if (most > Loop::kMtu && dice.one_in(4)) {
    return Loop::kMtu * dice.between(1, most / Loop::kMtu - 1) + dice.between(0, 2) - 1;
  }
  return dice.between(1, most);
}

void choose_data(Dice& dice, const Loop& loop, const Repertoire& repertoire, Request& request) {
  const bool is_read = request.wr.opcode == IBV_WR_RDMA_READ;
  std::uint32_t most = loop.ah != nullptr ? Loop::kMtu : 5 * Loop::kMtu;
  if (!is_read && repertoire.has("inline") && dice.one_in(3)) {
    request.wr.send_flags |= IBV_SEND_INLINE;
    most = kMaxInline;
  }
  request.length = repertoire.has("empty") && dice.one_in(12) ? 0 : random_length(dice, most);
  request.pieces = random_pieces(dice, loop, request.length,
                                 is_read ? loop.limits.max_sge_rd : loop.limits.max_sge);
}

void choose_atomic(Dice& dice, const Loop& loop, Request& request) {
  const std::size_t target = std::size_t{8} * dice.between(0, 63);
  request.length = 8;
  request.pieces = random_pieces(dice, loop, 8, 1);
  request.wr.wr.atomic = {loop.address(target), dice.any(), dice.any(), loop.region->rkey};
  if (dice.one_in(2)) std::memcpy(&request.wr.wr.atomic.compare_add, &loop.memory[target], 8);
}

void set_data(ibv_qp_ex* qp, const Request& request, Dice& dice) {
  const std::vector<ibv_sge>& pieces = request.pieces;
  const bool as_one = pieces.size() == 1 && dice.one_in(2);
  if ((request.wr.send_flags & IBV_SEND_INLINE) == 0) {
    if (as_one) return ibv_wr_set_sge(qp, pieces[0].lkey, pieces[0].addr, pieces[0].length);
    return ibv_wr_set_sge_list(qp, pieces.size(), pieces.data());
  }
  std::vector<ibv_data_buf> buffers(pieces.size());
  std::ranges::transform(pieces, buffers.begin(), [](const ibv_sge& piece) {
    return ibv_data_buf{reinterpret_cast<void*>(piece.addr), piece.length};  // NOLINT(*-to-ptr)
  });
  if (as_one) return ibv_wr_set_inline_data(qp, buffers[0].addr, buffers[0].length);
  ibv_wr_set_inline_data_list(qp, buffers.size(), buffers.data());
}

void begin_request(ibv_qp_ex* qp, const ibv_send_wr& wr) {
  const auto& [rdma_address, rdma_key] = wr.wr.rdma;
  const auto& atomic = wr.wr.atomic;
  switch (wr.opcode) {
    case IBV_WR_SEND_WITH_IMM:
      return ibv_wr_send_imm(qp, wr.imm_data);
    case IBV_WR_SEND_WITH_INV:
      return ibv_wr_send_inv(qp, wr.invalidate_rkey);
    case IBV_WR_RDMA_WRITE:
      return ibv_wr_rdma_write(qp, rdma_key, rdma_address);
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return ibv_wr_rdma_write_imm(qp, rdma_key, rdma_address, wr.imm_data);
    case IBV_WR_RDMA_READ:
      return ibv_wr_rdma_read(qp, rdma_key, rdma_address);
    case IBV_WR_ATOMIC_CMP_AND_SWP:
      return ibv_wr_atomic_cmp_swp(qp, atomic.rkey, atomic.remote_addr, atomic.compare_add,
                                   atomic.swap);
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      return ibv_wr_atomic_fetch_add(qp, atomic.rkey, atomic.remote_addr, atomic.compare_add);
    default:
      return ibv_wr_send(qp);
  }
}

}  // namespace

Repertoire::Repertoire(std::set<std::string> words) : words_(words) {
  for (const Operation& operation : kOperations) {
    if (words.erase(operation.word) == 0) continue;
    opcodes.push_back(operation.opcode);
    send_ops |= operation.send_ops_flag;
  }
  for (const char* other : {"fence", "solicited", "inline", "empty"}) words.erase(other);
  if (!words.empty()) throw std::invalid_argument("nothing is called " + *words.begin());
  if (opcodes.empty()) throw std::invalid_argument("name at least one opcode");
}

bool Request::is_send() const {
  return wr.opcode == IBV_WR_SEND || wr.opcode == IBV_WR_SEND_WITH_IMM ||
         wr.opcode == IBV_WR_SEND_WITH_INV;
}

bool Request::needs_receive() const { return is_send() || wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM; }

std::vector<ibv_sge> random_pieces(Dice& dice, const Loop& loop, std::uint32_t length,
                                   std::uint32_t max_count) {
  std::vector<ibv_sge> pieces;
  if (length == 0) return pieces;
  for (std::uint32_t left = dice.between(1, std::min(length, max_count)); left != 0; --left) {
    const std::uint32_t part = left == 1 ? length : dice.between(1, length - left + 1);
    pieces.push_back(loop.piece(dice.between(0, Loop::kBytes - part), part));
    length -= part;
  }
  return pieces;
}

Request random_request(Dice& dice, const Loop& loop, int side, const Repertoire& repertoire) {
  Request request;
  ibv_send_wr& wr = request.wr;
  wr.opcode = repertoire.opcodes[dice.between(0, repertoire.opcodes.size() - 1)];
  wr.imm_data = static_cast<std::uint32_t>(dice.any());
  if (dice.one_in(2)) wr.send_flags |= IBV_SEND_SIGNALED;
  if (repertoire.has("fence") && dice.one_in(4)) wr.send_flags |= IBV_SEND_FENCE;
  if (repertoire.has("solicited") && request.needs_receive() && dice.one_in(3)) {
    wr.send_flags |= IBV_SEND_SOLICITED;
  }
  if (wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    choose_atomic(dice, loop, request);
    return request;
  }
  choose_data(dice, loop, repertoire, request);
  if (loop.ah != nullptr) {
    wr.wr.ud = {loop.ah, loop.qps.at(1 - side)->qp_num, Loop::kQkey};
  } else if (!request.is_send()) {
    wr.wr.rdma = {loop.address(dice.between(0, Loop::kBytes - request.length - 1)),
                  loop.region->rkey};
  }
  return request;
}

int post_as_list(ibv_qp* qp, std::vector<Request>& requests) {
  ibv_send_wr* first = nullptr;
  ibv_send_wr** link = &first;
  for (Request& request : requests) {
    request.wr.sg_list = request.pieces.data();
    request.wr.num_sge = static_cast<int>(request.pieces.size());
    *link = &request.wr;
    link = &request.wr.next;
  }
  ibv_send_wr* refused = nullptr;
  return ibv_post_send(qp, first, &refused);
}

void build(ibv_qp_ex* qp, const Request& request, Dice& dice) {
  const ibv_send_wr& wr = request.wr;
  qp->wr_id = wr.wr_id;
  qp->wr_flags = wr.send_flags & ~unsigned{IBV_SEND_INLINE};
  begin_request(qp, wr);
  const bool data_first = dice.one_in(2);
  if (data_first) set_data(qp, request, dice);
  if (qp->qp_base.qp_type == IBV_QPT_UD) {
    ibv_wr_set_ud_addr(qp, wr.wr.ud.ah, wr.wr.ud.remote_qpn, wr.wr.ud.remote_qkey);
  }
  if (!data_first) set_data(qp, request, dice);
}

}  // namespace verbena::model
