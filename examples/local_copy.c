// The driver opcode of Verbena's software device: a local copy, in order with the send queue.
// See verbenadv_wr_copy(3). After `make test` has built it:
//
//   build/bin/verbena run -- build/examples/local_copy
#include <infiniband/verbenadv.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void require(bool holds, const char* step) {
  if (holds) return;
  fprintf(stderr, "local_copy: cannot %s: %s\n", step, verbenadv_last_error());
  _Exit(EXIT_FAILURE);
}

// A datagram QP, because it reaches RTS without a peer. RC, UC and XRC_SEND can copy too.
static struct ibv_qp* create_ready_qp(struct ibv_pd* pd, struct ibv_cq* cq) {
  struct ibv_qp_init_attr_ex init = {
      .qp_type = IBV_QPT_UD,
      .send_cq = cq,
      .recv_cq = cq,
      .cap = {.max_send_wr = 2, .max_send_sge = 2},
      .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
      .pd = pd,
      .send_ops_flags = VERBENADV_QP_EX_WITH_COPY,
  };
  struct ibv_qp* qp = ibv_create_qp_ex(pd->context, &init);
  require(qp != NULL, "create a QP");

  struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT, .port_num = 1};
  const int init_mask = IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY;
  require(ibv_modify_qp(qp, &attr, init_mask) == 0, "reach INIT");
  attr.qp_state = IBV_QPS_RTR;
  require(ibv_modify_qp(qp, &attr, IBV_QP_STATE) == 0, "reach RTR");
  attr.qp_state = IBV_QPS_RTS;
  require(ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN) == 0, "reach RTS");
  return qp;
}

int main(void) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  require(devices != NULL && devices[0] != NULL, "find a device");
  struct ibv_context* context = ibv_open_device(devices[0]);
  require(context != NULL, "open the device");
  ibv_free_device_list(devices);
  struct ibv_pd* pd = ibv_alloc_pd(context);
  require(pd != NULL, "allocate a protection domain");
  struct ibv_cq* cq = ibv_create_cq(context, 2, NULL, NULL, 0);
  require(cq != NULL, "create a completion queue");
  struct ibv_qp* qp = create_ready_qp(pd, cq);

  struct {
    char greeting[8];
    char name[8];
    char joined[16];
    char result[16];
  } memory = {.greeting = "Hello, ", .name = "Verbena"};
  struct ibv_mr* mr = ibv_reg_mr(pd, &memory, sizeof memory, IBV_ACCESS_LOCAL_WRITE);
  require(mr != NULL, "register memory");

  struct ibv_qp_ex* builder = ibv_qp_to_qp_ex(qp);
  ibv_wr_start(builder);

  // The first copy gathers two pieces into one.
  const struct ibv_sge pieces[] = {
      {(uintptr_t)memory.greeting, (uint32_t)strlen(memory.greeting), mr->lkey},
      {(uintptr_t)memory.name, sizeof memory.name, mr->lkey},
  };
  builder->wr_id = 1;
  builder->wr_flags = 0;
  verbenadv_wr_copy(builder, mr->rkey, (uintptr_t)memory.joined);
  ibv_wr_set_sge_list(builder, 2, pieces);

  // The second reads what the first wrote, with no need to wait for it.
  builder->wr_id = 2;
  builder->wr_flags = IBV_SEND_SIGNALED;
  verbenadv_wr_copy(builder, mr->rkey, (uintptr_t)memory.result);
  ibv_wr_set_sge(builder, mr->lkey, (uintptr_t)memory.joined, sizeof memory.joined);

  require(ibv_wr_complete(builder) == 0, "post the copies");

  struct ibv_wc completion;
  int found = 0;
  while (found == 0) found = ibv_poll_cq(cq, 1, &completion);
  require(found == 1 && completion.status == IBV_WC_SUCCESS, "copy");
  printf("%s: request %d completed as %s\n", memory.result, (int)completion.wr_id,
         completion.opcode == IBV_WC_DRIVER1 ? "IBV_WC_DRIVER1" : "something else");

  require(ibv_destroy_qp(qp) == 0 && ibv_dereg_mr(mr) == 0 && ibv_destroy_cq(cq) == 0 &&
              ibv_dealloc_pd(pd) == 0 && ibv_close_device(context) == 0,
          "clean up");
  return EXIT_SUCCESS;
}
