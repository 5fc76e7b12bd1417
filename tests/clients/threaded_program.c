/*
 * A correct verbs program, to be built with a sanitizer. Two processes each run three lanes on one
 * context. A lane is a QP with a sending thread and a receiving thread, which share nothing but it.
 * With --with-bugs it also has a data race and a use after free.
 */
#include <infiniband/verbs.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) require((condition), #condition)

enum { kMessages = 300, kMessageSize = 2048, kReceiveSlots = 8, kPort = 1, kGidIndex = 1 };
enum LaneKind { kPolled, kEventDriven, kLoopback, kLaneCount };
enum { kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ };

struct Memory {
  uint8_t outgoing[kMessageSize];
  uint8_t read_back[kMessageSize];
  uint8_t received[kReceiveSlots][kMessageSize];
  uint8_t written[kMessages][kMessageSize];
};

struct Address {
  union ibv_gid gid;
  struct Memory* memory;
  uint32_t rkey;
  uint32_t qp_number;
};

struct Lane {
  struct Memory* memory;
  struct ibv_mr* mr;
  struct ibv_comp_channel* channel;
  struct ibv_qp* qp;
  struct Address remote;
  pthread_t sender;
  pthread_t receiver;
};

static bool with_bugs;
static volatile int unguarded_count;

static void require(bool holds, const char* condition) {
  if (holds) return;
  fprintf(stderr, "failed: %s\n", condition);
  _exit(1);
}

static struct Address exchange(int socket, struct Address ours) {
  struct Address theirs;
  REQUIRE(write(socket, &ours, sizeof ours) == sizeof ours);
  REQUIRE(read(socket, &theirs, sizeof theirs) == sizeof theirs);
  return theirs;
}

static void meet(int socket) { exchange(socket, (struct Address){0}); }

static void connect_qp(struct ibv_qp* qp, struct Address remote) {
  struct ibv_qp_attr attr = {
      .qp_state = IBV_QPS_INIT,
      .path_mtu = IBV_MTU_1024,
      .dest_qp_num = remote.qp_number,
      .qp_access_flags = kAccess,
      .ah_attr = {.grh = {.dgid = remote.gid, .sgid_index = kGidIndex, .hop_limit = 1},
                  .is_global = 1,
                  .port_num = kPort},
      .max_rd_atomic = 1,
      .max_dest_rd_atomic = 1,
      .min_rnr_timer = 1,
      .port_num = kPort,
      .timeout = 14,
      .retry_cnt = 7,
      .rnr_retry = 7};
  const int masks[] = {IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
                       IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                           IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
                       IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                           IBV_QP_MAX_QP_RD_ATOMIC};
  for (int step = 0; step < 3; ++step, ++attr.qp_state) { /* INIT, RTR, RTS. */
    REQUIRE(ibv_modify_qp(qp, &attr, IBV_QP_STATE | masks[step]) == 0);
  }
}

static void open_lane(struct Lane* lane, enum LaneKind kind, struct ibv_pd* pd, int socket) {
  struct ibv_context* context = pd->context;
  REQUIRE((lane->memory = calloc(1, sizeof *lane->memory)) != NULL);
  REQUIRE((lane->mr = ibv_reg_mr(pd, lane->memory, sizeof *lane->memory, kAccess)) != NULL);
  if (kind == kEventDriven) REQUIRE((lane->channel = ibv_create_comp_channel(context)) != NULL);
  struct ibv_qp_init_attr attr = {
      .send_cq = ibv_create_cq(context, 1, NULL, NULL, 0),
      .recv_cq = ibv_create_cq(context, kReceiveSlots, NULL, lane->channel, 0),
      .cap = {.max_send_wr = 1, .max_recv_wr = kReceiveSlots, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = IBV_QPT_RC,
      .sq_sig_all = 1};
  REQUIRE((lane->qp = ibv_create_qp(pd, &attr)) != NULL);

  struct Address local = {
      .memory = lane->memory, .rkey = lane->mr->rkey, .qp_number = lane->qp->qp_num};
  REQUIRE(ibv_query_gid(context, kPort, kGidIndex, &local.gid) == 0);
  lane->remote = kind == kLoopback ? local : exchange(socket, local);
  connect_qp(lane->qp, lane->remote);
}

static void close_lane(struct Lane* lane) {
  struct ibv_cq* send_cq = lane->qp->send_cq;
  struct ibv_cq* receive_cq = lane->qp->recv_cq;
  REQUIRE(ibv_destroy_qp(lane->qp) == 0);
  REQUIRE(ibv_destroy_cq(send_cq) == 0 && ibv_destroy_cq(receive_cq) == 0);
  REQUIRE(lane->channel == NULL || ibv_destroy_comp_channel(lane->channel) == 0);
  REQUIRE(ibv_dereg_mr(lane->mr) == 0);
  free(lane->memory);
  if (with_bugs) unguarded_count = lane->memory->outgoing[0]; /* NOLINT(*.Malloc): the bug. */
}

static bool take_completion(struct ibv_cq* cq) {
  struct ibv_wc completion;
  const int found = ibv_poll_cq(cq, 1, &completion);
  REQUIRE(found == 0 || (found == 1 && completion.status == IBV_WC_SUCCESS));
  return found == 1;
}

static void await_completion(struct ibv_cq* cq) {
  while (!take_completion(cq)) {
    if (cq->channel == NULL) continue;
    REQUIRE(ibv_req_notify_cq(cq, 0) == 0);
    if (take_completion(cq)) return;
    struct ibv_cq* woken = NULL;
    void* unused = NULL;
    REQUIRE(ibv_get_cq_event(cq->channel, &woken, &unused) == 0);
    ibv_ack_cq_events(woken, 1);
  }
}

static bool holds_message(const uint8_t* data, int message) {
  for (int i = 0; i < kMessageSize; ++i) {
    if (data[i] != (uint8_t)(message + i)) return false;
  }
  return true;
}

static void perform(struct Lane* lane, enum ibv_wr_opcode opcode, uint8_t* data, int message) {
  struct ibv_sge entry = {(uintptr_t)data, kMessageSize, lane->mr->lkey};
  struct ibv_send_wr request = {
      .sg_list = &entry,
      .num_sge = 1,
      .opcode = opcode,
      .wr.rdma = {(uintptr_t)lane->remote.memory->written[message], lane->remote.rkey}};
  struct ibv_send_wr* refused = NULL;
  REQUIRE(ibv_post_send(lane->qp, &request, &refused) == 0);
  await_completion(lane->qp->send_cq);
}

static void* send_messages(void* argument) {
  struct Lane* lane = argument;
  struct Memory* memory = lane->memory;
  for (int message = 0; message < kMessages; ++message) {
    for (int i = 0; i < kMessageSize; ++i) memory->outgoing[i] = (uint8_t)(message + i);
    perform(lane, IBV_WR_RDMA_WRITE, memory->outgoing, message);
    perform(lane, IBV_WR_SEND, memory->outgoing, message);
    perform(lane, IBV_WR_RDMA_READ, memory->read_back, message);
    REQUIRE(holds_message(memory->read_back, message));
    if (with_bugs) unguarded_count = message;
  }
  return NULL;
}

static void post_receive(struct Lane* lane, int slot) {
  struct ibv_sge entry = {(uintptr_t)lane->memory->received[slot], kMessageSize, lane->mr->lkey};
  struct ibv_recv_wr request = {.sg_list = &entry, .num_sge = 1};
  struct ibv_recv_wr* refused = NULL;
  REQUIRE(ibv_post_recv(lane->qp, &request, &refused) == 0);
}

static void* receive_messages(void* argument) {
  struct Lane* lane = argument;
  for (int slot = 0; slot < kReceiveSlots; ++slot) post_receive(lane, slot);
  for (int message = 0; message < kMessages; ++message) {
    await_completion(lane->qp->recv_cq);
    REQUIRE(holds_message(lane->memory->received[message % kReceiveSlots], message));
    REQUIRE(holds_message(lane->memory->written[message], message));
    post_receive(lane, message % kReceiveSlots);
  }
  return NULL;
}

static void run_lanes(int socket) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  REQUIRE(devices != NULL && devices[0] != NULL);
  struct ibv_context* context = ibv_open_device(devices[0]);
  REQUIRE(context != NULL);
  ibv_free_device_list(devices);
  struct ibv_pd* pd = ibv_alloc_pd(context);
  REQUIRE(pd != NULL);

  struct Lane lanes[kLaneCount] = {0};
  struct Lane* const end = lanes + kLaneCount;
  for (int kind = 0; kind < kLaneCount; ++kind) open_lane(&lanes[kind], kind, pd, socket);
  meet(socket);
  for (struct Lane* lane = lanes; lane != end; ++lane) {
    REQUIRE(pthread_create(&lane->sender, NULL, send_messages, lane) == 0);
    REQUIRE(pthread_create(&lane->receiver, NULL, receive_messages, lane) == 0);
  }
  for (struct Lane* lane = lanes; lane != end; ++lane) {
    REQUIRE(pthread_join(lane->sender, NULL) == 0 && pthread_join(lane->receiver, NULL) == 0);
  }
  meet(socket);
  for (struct Lane* lane = lanes; lane != end; ++lane) close_lane(lane);
  REQUIRE(ibv_dealloc_pd(pd) == 0 && ibv_close_device(context) == 0);
  puts("finished");
}

int main(int argc, char** argv) {
  with_bugs = argc == 2 && strcmp(argv[1], "--with-bugs") == 0;
  int sockets[2];
  REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0);
  const pid_t child = fork();
  REQUIRE(child >= 0);
  if (child == 0) prctl(PR_SET_PDEATHSIG, SIGKILL);
  close(sockets[child == 0]);
  run_lanes(sockets[child != 0]);
  int status = 0;
  REQUIRE(child == 0 || (waitpid(child, &status, 0) == child && status == 0));
  return 0;
}
