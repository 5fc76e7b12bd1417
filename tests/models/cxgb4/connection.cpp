#include "cxgb4/connection.h"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>

namespace verbena::model::chelsio {

ibv_sge End::holding(std::size_t offset, std::string_view text) {
  std::ranges::copy(text, &memory[offset]);
  return piece(offset, static_cast<std::uint32_t>(text.size()));
}

int End::post(ibv_send_wr request, std::vector<ibv_sge> pieces) const {
  request.sg_list = pieces.data();
  request.num_sge = static_cast<int>(pieces.size());
  ibv_send_wr* refused = nullptr;
  return ibv_post_send(qp, &request, &refused);
}

int End::receive(std::uint64_t wr_id, std::vector<ibv_sge> pieces) const {
  ibv_recv_wr request{wr_id, nullptr, pieces.data(), static_cast<int>(pieces.size())};
  ibv_recv_wr* refused = nullptr;
  return ibv_post_recv(qp, &request, &refused);
}

std::vector<ibv_wc> End::completions() const {
  control().run();
  std::vector<ibv_wc> all;
  for (int count = 1; count > 0;) {
    ibv_wc some[2]{};
    count = ibv_poll_cq(cq, 2, some);
    EXPECT_GE(count, 0);
    all.insert(all.end(), some, some + std::max(count, 0));
  }
  return all;
}

ibv_qp_state End::state() const {
  ibv_qp_attr attr{};
  ibv_qp_init_attr init_attr{};
  EXPECT_EQ(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init_attr), 0);
  return attr.qp_state;
}

int End::move_to(ibv_qp_state state) const {
  ibv_qp_attr attr{.qp_state = state};
  return ibv_modify_qp(qp, &attr, IBV_QP_STATE);
}

void Connection::SetUp() {
  control();  // Without a model, the first device could be a real one.
  ibv_device** devices = ibv_get_device_list(nullptr);
  ASSERT_TRUE(devices != nullptr && devices[0] != nullptr);
  context = ibv_open_device(devices[0]);
  ibv_free_device_list(devices);
  ASSERT_NE(context, nullptr);
  pd = ibv_alloc_pd(context);
  channel = ibv_create_comp_channel(context);
  ASSERT_TRUE(pd != nullptr && channel != nullptr);
  fcntl(channel->fd, F_SETFL, O_NONBLOCK);
  fcntl(context->async_fd, F_SETFL, O_NONBLOCK);
  for (End* end : {&near, &far}) {
    end->cq = ibv_create_cq(context, 2 * kDepth, nullptr, channel, 0);
    end->region = register_memory(*end);
    ASSERT_TRUE(end->cq != nullptr && end->region != nullptr);
  }
  reconnect();
}

void Connection::TearDown() {
  if (context == nullptr) return;
  control().inject("hold-reads", 0);
  EXPECT_EQ(ibv_close_device(context), 0);
}

ibv_qp* Connection::create_qp(ibv_cq* send_cq, ibv_cq* receive_cq, std::uint32_t depth) {
  ibv_qp_init_attr attr{.send_cq = send_cq,
                        .recv_cq = receive_cq,
                        .cap = {depth, depth, 4, 4, 0},
                        .qp_type = IBV_QPT_RC};
  return ibv_create_qp(pd, &attr);
}

void Connection::reconnect(std::uint32_t depth) {
  for (End* end : {&near, &far}) {
    ASSERT_EQ(end->qp != nullptr ? ibv_destroy_qp(end->qp) : 0, 0);
    end->qp = create_qp(end->cq, end->cq, depth);
    ASSERT_NE(end->qp, nullptr);
  }
  control().connect(near.qp->qp_num, far.qp->qp_num);
}

ibv_mr* Connection::register_memory(End& end) {
  return ibv_reg_mr(pd, end.memory.data(), end.memory.size(),
                    IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ);
}

int Connection::take_events() {
  control().run();
  int count = 0;
  ibv_cq* cq = nullptr;
  for (void* unused = nullptr; ibv_get_cq_event(channel, &cq, &unused) == 0; ++count) {
    ibv_ack_cq_events(cq, 1);
  }
  return count;
}

ibv_send_wr Connection::request(std::uint64_t wr_id, ibv_wr_opcode opcode, unsigned flags) const {
  return {.wr_id = wr_id,
          .opcode = opcode,
          .send_flags = flags,
          .wr = {.rdma = {far.piece(0, 0).addr, far.region->rkey}}};
}

// Looked up, since the same program runs on the stock library.
std::string last_reason() {
  return reinterpret_cast<const char* (*)()>(dlsym(RTLD_DEFAULT, "verbenadv_last_error"))();
}

bool traps_doorbells() {
  const char* mode = secure_getenv("MODEL_DOORBELLS");
  return mode != nullptr && mode == std::string_view("trapped");
}

}  // namespace verbena::model::chelsio
