#include "support/request.h"

#include <gtest/gtest.h>
#include <infiniband/verbenadv.h>

#include <cstddef>
#include <cstring>
#include <span>
#include <vector>

namespace verbena::test {
namespace {

void* pointer_to(const ibv_sge& entry) { return reinterpret_cast<void*>(entry.addr); }

// As a program built with newer headers does it: through the slot after wr_atomic_write.
void build_flush(ibv_qp_ex* qp, const Request& request) {
  constexpr std::size_t kSlot = offsetof(ibv_qp_ex, wr_atomic_write) + sizeof(void*);
  constexpr std::uint8_t kLevelRange = 0;
  void (*builder)(ibv_qp_ex*, std::uint32_t, std::uint64_t, std::size_t, std::uint8_t,
                  std::uint8_t) = nullptr;
  std::memcpy(&builder, reinterpret_cast<const char*>(qp) + kSlot, sizeof(builder));
  builder(qp, request.remote.key, request.remote.address, request.flush_length, request.flush_type,
          kLevelRange);
}

void call_builder(ibv_qp_ex* qp, Request& request) {
  const auto [address, key] = request.remote;
  if (request.opcode == kWrFlush) return build_flush(qp, request);
  switch (request.opcode) {
    case IBV_WR_RDMA_WRITE:
      return ibv_wr_rdma_write(qp, key, address);
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return ibv_wr_rdma_write_imm(qp, key, address, request.immediate);
    case IBV_WR_SEND:
      return ibv_wr_send(qp);
    case IBV_WR_SEND_WITH_IMM:
      return ibv_wr_send_imm(qp, request.immediate);
    case IBV_WR_RDMA_READ:
      return ibv_wr_rdma_read(qp, key, address);
    case IBV_WR_ATOMIC_CMP_AND_SWP:
      return ibv_wr_atomic_cmp_swp(qp, key, address, request.compare_or_add, request.swap);
    case IBV_WR_ATOMIC_FETCH_AND_ADD:
      return ibv_wr_atomic_fetch_add(qp, key, address, request.compare_or_add);
    case IBV_WR_LOCAL_INV:
      return ibv_wr_local_inv(qp, request.key);
    case IBV_WR_BIND_MW:
      return ibv_wr_bind_mw(qp, request.window, request.key, &request.binding);
    case IBV_WR_SEND_WITH_INV:
      return ibv_wr_send_inv(qp, request.key);
    case IBV_WR_TSO:
      return ibv_wr_send_tso(qp, nullptr, 0, 0);
    case IBV_WR_DRIVER1:
      return verbenadv_wr_copy(qp, key, address);
    case IBV_WR_ATOMIC_WRITE:
      return ibv_wr_atomic_write(qp, key, address, pointer_to(*request.local.data()));
    default:
      abandon_test("the opcode has no builder");
  }
}

void set_inline_data(ibv_qp_ex* qp, std::span<const ibv_sge> entries) {
  if (entries.size() == 1) {
    return ibv_wr_set_inline_data(qp, pointer_to(entries[0]), entries[0].length);
  }
  std::vector<ibv_data_buf> pieces;
  for (const ibv_sge& entry : entries) pieces.push_back({pointer_to(entry), entry.length});
  ibv_wr_set_inline_data_list(qp, pieces.size(), pieces.data());
}

void set_data(ibv_qp_ex* qp, Request& request) {
  const std::span<const ibv_sge> entries(request.local.data(), request.local.size());
  if ((request.flags & IBV_SEND_INLINE) != 0) {
    set_inline_data(qp, entries);
  } else if (entries.size() == 1) {
    ibv_wr_set_sge(qp, entries[0].lkey, entries[0].addr, entries[0].length);
  } else {
    ibv_wr_set_sge_list(qp, entries.size(), entries.data());
  }
}

int checked_refusal(int code, const void* bad_wr, const void* wr) {
  if (code != 0 && bad_wr != wr) ADD_FAILURE() << "bad_wr does not name the refused request";
  return code;
}

}  // namespace

SgeList::SgeList(std::initializer_list<ibv_sge> entries) {
  for (const ibv_sge& entry : entries) push_back(entry);
}

ibv_send_wr to_send_wr(Request& request, ibv_qp_type type, const Destination& destination) {
  ibv_send_wr wr{.wr_id = request.id,
                 .sg_list = request.local.data(),
                 .num_sge = request.local.size(),
                 .opcode = request.opcode,
                 .send_flags = request.flags};
  const bool invalidates = wr.opcode == IBV_WR_LOCAL_INV || wr.opcode == IBV_WR_SEND_WITH_INV;
  wr.imm_data = invalidates ? request.key : request.immediate;
  wr.qp_type.xrc.remote_srqn = destination.srq_num;
  wr.bind_mw = {request.window, request.key, request.binding};
  if (type == IBV_QPT_UD && wr.opcode != IBV_WR_DRIVER1) {
    wr.wr.ud = {destination.ah, destination.qp_num, destination.qkey};
  } else if (wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP || wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
    wr.wr.atomic = {request.remote.address, request.compare_or_add, request.swap,
                    request.remote.key};
  } else {
    wr.wr.rdma = {request.remote.address, request.remote.key};
  }
  return wr;
}

void build(ibv_qp_ex* qp, Request request, const Destination& destination) {
  qp->wr_id = request.id;
  qp->wr_flags = request.flags & ~IBV_SEND_INLINE;
  call_builder(qp, request);
  const ibv_wr_opcode opcode = request.opcode;
  if (opcode == IBV_WR_LOCAL_INV || opcode == IBV_WR_BIND_MW) return;
  if (opcode != IBV_WR_DRIVER1) {
    const ibv_qp_type type = qp->qp_base.qp_type;
    if (type == IBV_QPT_XRC_SEND) ibv_wr_set_xrc_srqn(qp, destination.srq_num);
    if (type == IBV_QPT_UD) {
      ibv_wr_set_ud_addr(qp, destination.ah, destination.qp_num, destination.qkey);
    }
  }
  if (opcode != IBV_WR_ATOMIC_WRITE && opcode != kWrFlush) set_data(qp, request);
}

int try_post_send(ibv_qp* qp, ibv_send_wr wr) {
  ibv_send_wr* bad_wr = nullptr;
  const int code = ibv_post_send(qp, &wr, &bad_wr);
  return checked_refusal(code, bad_wr, &wr);
}

int try_post_receive(ibv_qp* qp, SgeList entries, std::uint64_t id) {
  ibv_recv_wr wr{.wr_id = id, .sg_list = entries.data(), .num_sge = entries.size()};
  ibv_recv_wr* bad_wr = nullptr;
  const int code = ibv_post_recv(qp, &wr, &bad_wr);
  return checked_refusal(code, bad_wr, &wr);
}

int try_post_receive(ibv_srq* srq, SgeList entries, std::uint64_t id) {
  ibv_recv_wr wr{.wr_id = id, .sg_list = entries.data(), .num_sge = entries.size()};
  ibv_recv_wr* bad_wr = nullptr;
  const int code = ibv_post_srq_recv(srq, &wr, &bad_wr);
  return checked_refusal(code, bad_wr, &wr);
}

}  // namespace verbena::test
