#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenarios.h"

static void reconnect(struct Rig* rig, struct Terms senders, struct Terms receivers) {
  struct ibv_qp_attr reset = {.qp_state = IBV_QPS_RESET};
  ibv_modify_qp(rig->sender.qp, &reset, IBV_QP_STATE);
  ibv_modify_qp(rig->receiver.qp, &reset, IBV_QP_STATE);
  connect_qp(rig->sender.qp, rig->receiver.qp, senders);
  connect_qp(rig->receiver.qp, rig->sender.qp, receivers);
}

// Gives an end an extended CQ, and a QP that has the work-request API and perhaps an SRQ.
static void extend(struct Rig* rig, struct End* end, struct ibv_srq* srq) {
  CHECK(ibv_destroy_qp(end->qp) == 0 && ibv_destroy_cq(end->cq) == 0);
  end->cq = ibv_cq_ex_to_cq(ibv_create_cq_ex(
      rig->context, &(struct ibv_cq_init_attr_ex){.cqe = 16, .wc_flags = IBV_WC_EX_WITH_BYTE_LEN}));
  struct ibv_qp_init_attr_ex init = {
      .send_cq = end->cq,
      .recv_cq = end->cq,
      .srq = srq,
      .cap = {kQueueDepth, kQueueDepth, 1, 1},
      .qp_type = IBV_QPT_RC,
      .comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
      .pd = rig->pd,
      .send_ops_flags = IBV_QP_EX_WITH_SEND};
  end->qp = ibv_create_qp_ex(rig->context, &init);
  CHECK(end->qp != NULL);
  reconnect(rig, kUsualTerms, kUsualTerms);
}

static struct ibv_qp_ex* build_send(struct Rig* rig, struct ibv_qp_ex* qp) {
  ibv_wr_start(qp);
  qp->wr_id = 7;
  qp->wr_flags = IBV_SEND_SIGNALED;
  ibv_wr_send(qp);
  ibv_wr_set_sge(qp, rig->mr->lkey, (uintptr_t)rig->buffers[0], kMessageSize);
  return qp;
}

static struct ibv_cq_ex* start_poll(struct ibv_cq* cq) {
  while (ibv_start_poll((struct ibv_cq_ex*)cq, &(struct ibv_poll_cq_attr){0}) == ENOENT) {
  }
  return (struct ibv_cq_ex*)cq;
}

static void change_buffer_of_batch(struct Rig* rig, bool after_completing) {
  extend(rig, &rig->sender, NULL);
  struct ibv_qp_ex* qp = ibv_qp_to_qp_ex(rig->sender.qp);
  post_receive(rig->receiver.qp, 1, rig->buffers[1], rig->mr);
  ibv_wr_abort(build_send(rig, qp));
  build_send(rig, qp);
  rig->buffers[0][0] = 1;
  CHECK(ibv_wr_complete(qp) == 0);
  if (after_completing) rig->buffers[0][0] = 2;
  ibv_end_poll(start_poll(rig->sender.cq));
}
static void buffer_changed_after_wr_complete(struct Rig* rig) { change_buffer_of_batch(rig, true); }
static void buffer_filled_before_wr_complete(struct Rig* rig) {
  change_buffer_of_batch(rig, false);
}

static void extended_failure_has_junk(struct Rig* rig) {
  extend(rig, &rig->receiver, NULL);
  post_receive(rig->receiver.qp, 7, rig->buffers[1], rig->mr);
  ibv_modify_qp(rig->receiver.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
  struct ibv_cq_ex* cq = start_poll(rig->receiver.cq);
  CHECK(cq->wr_id == 7 && cq->status == IBV_WC_WR_FLUSH_ERR);
  CHECK(ibv_wc_read_qp_num(cq) == rig->receiver.qp->qp_num);
  CHECK(ibv_wc_read_byte_len(cq) == 0x5a5a5a5a && ibv_wc_read_opcode(cq) == 0x5a);
  ibv_end_poll(cq);
}

static void use_shared_queue(struct Rig* rig, bool polls_between) {
  struct ibv_srq* srq = ibv_create_srq(rig->pd, &(struct ibv_srq_init_attr){.attr = {4, 1}});
  extend(rig, &rig->receiver, srq);
  struct ibv_sge data = {(uintptr_t)rig->buffers[1], kMessageSize, rig->mr->lkey};
  for (int message = 0; message < 2; ++message) {
    struct ibv_recv_wr request = {.wr_id = 6 + message, .sg_list = &data, .num_sge = 1};
    CHECK(ibv_post_srq_recv(srq, &request, NULL) == 0);
    post_send(rig->sender.qp, 2, rig->buffers[0], rig->mr, 0);
    if (polls_between) await_completion(rig->receiver.cq);
  }
  CHECK(ibv_destroy_qp(rig->receiver.qp) == 0 && ibv_destroy_srq(srq) == 0);
  rig->receiver.qp = NULL;
}
static void shared_receives_overlap(struct Rig* rig) { use_shared_queue(rig, false); }
static void shared_receives_take_turns(struct Rig* rig) { use_shared_queue(rig, true); }

static void refused_receive_is_forgotten(struct Rig* rig) {
  struct ibv_sge data = {(uintptr_t)rig->buffers[0], kMessageSize, rig->mr->lkey};
  struct ibv_recv_wr requests[kQueueDepth + 1] = {[kQueueDepth] = {.sg_list = &data, .num_sge = 1}};
  for (int i = 0; i < kQueueDepth; ++i) requests[i].next = &requests[i + 1];
  struct ibv_recv_wr* refused = NULL;
  CHECK(ibv_post_recv(rig->receiver.qp, requests, &refused) == ENOMEM);
  CHECK(refused == &requests[kQueueDepth]);
  CHECK(post_receive(rig->sender.qp, 1, rig->buffers[0], rig->mr) == 0);
}

// Sixteen uses, each from a place of its own.
static void everything_used_after_the_close(struct Rig* rig) {
  extend(rig, &rig->sender, NULL);
  struct ibv_qp_ex* builder = ibv_qp_to_qp_ex(rig->sender.qp);
  struct Rig other = open_rig();
  close_rig(rig);
  struct ibv_wc completion;
  struct ibv_cq* cq = rig->sender.cq;
  CHECK(post_receive(rig->sender.qp, 1, other.buffers[0], other.mr) == EINVAL);
  CHECK(ibv_wr_complete(build_send(&other, builder)) == EINVAL);
  CHECK(ibv_qp_to_qp_ex(rig->sender.qp) == NULL);
  CHECK(ibv_destroy_qp(rig->sender.qp) == EINVAL);
  CHECK(ibv_poll_cq(cq, 1, &completion) < 0);
  CHECK(ibv_start_poll((struct ibv_cq_ex*)cq, &(struct ibv_poll_cq_attr){0}) == EINVAL);
  CHECK(ibv_req_notify_cq(cq, 0) == EINVAL);
  ibv_ack_cq_events(cq, 1);
  ibv_ack_async_event(&(struct ibv_async_event){{.cq = cq}, IBV_EVENT_CQ_ERR});
  CHECK(!await_event(rig->sender.channel));
  CHECK(ibv_dereg_mr(rig->mr) == EINVAL);
  CHECK(ibv_reg_mr(rig->pd, other.buffers, 1, 0) == NULL);
  CHECK(ibv_alloc_pd(rig->context) == NULL);
  CHECK(ibv_get_async_event(rig->context, &(struct ibv_async_event){0}) == -1);
  CHECK(ibv_close_device(rig->context) == -1);
  struct ibv_qp_init_attr init = {.send_cq = cq, .recv_cq = cq, .qp_type = IBV_QPT_RC};
  CHECK(ibv_create_qp(other.pd, &init) == NULL);
  *rig = other;
}

static void cq_overruns(struct Rig* rig) {
  CHECK(ibv_resize_cq(rig->receiver.cq, 1) == 0);
  post_receive(rig->receiver.qp, 1, rig->buffers[0], rig->mr);
  post_receive(rig->receiver.qp, 2, rig->buffers[1], rig->mr);
  ibv_modify_qp(rig->receiver.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
}

static void send_fails_for_want_of_a_receive(struct Rig* rig) {
  struct Terms impatient = kUsualTerms;
  impatient.rnr_retry = 0;
  reconnect(rig, impatient, kUsualTerms);
  post_send(rig->sender.qp, 7, rig->buffers[0], rig->mr, IBV_SEND_SIGNALED);
  CHECK(await_completion(rig->sender.cq).status == IBV_WC_RNR_RETRY_EXC_ERR);
}

// After longer than the second for which a message may starve unreported.
static void* drain_late(void* pipe_end) {
  usleep(1300000);
  char bytes[4096];
  while (read(*(int*)pipe_end, bytes, sizeof bytes) > 0) continue;
  return NULL;
}

// The finding is written between the call and the post, while the message keeps trying.
static void late_receive_is_slow_to_report(struct Rig* rig) {
  int ends[2];
  CHECK(pipe2(ends, O_NONBLOCK) == 0);
  const char filler[4096] = {0};
  while (write(ends[1], filler, sizeof filler) > 0) continue;
  CHECK(fcntl(ends[0], F_SETFL, 0) == 0 && fcntl(ends[1], F_SETFL, 0) == 0);
  CHECK(dup2(ends[1], STDERR_FILENO) >= 0 && close(ends[1]) == 0);
  pthread_t thread = 0;
  CHECK(pthread_create(&thread, NULL, drain_late, &ends[0]) == 0);

  post_send(rig->sender.qp, 2, rig->buffers[0], rig->mr, IBV_SEND_SIGNALED);
  post_receive(rig->receiver.qp, 1, rig->buffers[1], rig->mr);
  CHECK(await_completion(rig->sender.cq).status == IBV_WC_SUCCESS);
  CHECK(dup2(STDOUT_FILENO, STDERR_FILENO) >= 0);  // Ends the pipe.
  pthread_join(thread, NULL);
}

static void ends_differ_in_what_is_never_used(struct Rig* rig) {
  struct Terms listener = kUsualTerms;
  listener.send_psn = 5;
  listener.reads_in = 1;
  reconnect(rig, kUsualTerms, listener);
  deliver_message(rig);
}

static void peer_sends_before_this_end_connects(struct Rig* rig) {
  ibv_modify_qp(rig->receiver.qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE);
  post_send(rig->sender.qp, 2, rig->buffers[0], rig->mr, 0);
  struct Terms other = kUsualTerms;
  other.receive_psn = 200;
  connect_qp(rig->receiver.qp, rig->sender.qp, other);
}

static void* take_event(void* channel) {
  struct ibv_cq* cq = NULL;
  void* cq_context = NULL;
  CHECK(ibv_get_cq_event(channel, &cq, &cq_context) == 0);
  ibv_ack_cq_events(cq, 1);
  return NULL;
}

static void thread_waits_before_another_arms(struct Rig* rig) {
  pthread_t thread = 0;
  CHECK(pthread_create(&thread, NULL, take_event, rig->receiver.channel) == 0);
  usleep(20000);  // Silence is right in either order; this makes the telling one likely.
  ibv_req_notify_cq(rig->receiver.cq, 0);
  deliver_message(rig);
  pthread_join(thread, NULL);
}

static void wake_up_missed_in_poll(struct Rig* rig) {
  struct pollfd channel = {.fd = rig->receiver.channel->fd, .events = POLLIN};
  fcntl(channel.fd, F_SETFL, O_NONBLOCK);
  deliver_message(rig);
  ibv_req_notify_cq(rig->receiver.cq, 0);
  CHECK(poll(&channel, 1, 150) == 0);
  post_receive(rig->receiver.qp, 1, rig->buffers[2], rig->mr);
  post_send(rig->sender.qp, 2, rig->buffers[0], rig->mr, 0);
  CHECK(poll(&channel, 1, -1) == 1);
  take_event(rig->receiver.channel);
}

static void old_connection_speaks_after_a_reset(struct Rig* rig) {
  struct ibv_qp_attr reset = {.qp_state = IBV_QPS_RESET};
  ibv_modify_qp(rig->receiver.qp, &reset, IBV_QP_STATE);
  post_send(rig->sender.qp, 1, rig->buffers[0], rig->mr, 0);
  ibv_modify_qp(rig->sender.qp, &reset, IBV_QP_STATE);
  struct Terms fresh = kUsualTerms;
  fresh.send_psn = fresh.receive_psn = 777;
  connect_qp(rig->sender.qp, rig->receiver.qp, fresh);
  connect_qp(rig->receiver.qp, rig->sender.qp, fresh);
  deliver_message(rig);
}

static void fenced_reads_never_overlap(struct Rig* rig) {
  struct Terms shallow = kUsualTerms;
  shallow.reads_in = 1;
  reconnect(rig, kUsualTerms, shallow);
  for (int i = 0; i < 2; ++i) {
    struct ibv_sge data = {(uintptr_t)rig->buffers[i], kMessageSize, rig->mr->lkey};
    struct ibv_send_wr fenced = {.sg_list = &data,
                                 .num_sge = 1,
                                 .opcode = IBV_WR_RDMA_READ,
                                 .send_flags = IBV_SEND_FENCE | IBV_SEND_SIGNALED,
                                 .wr.rdma = {(uintptr_t)rig->buffers[2], rig->mr->rkey}};
    struct ibv_send_wr* refused = NULL;
    CHECK(ibv_post_send(rig->sender.qp, &fenced, &refused) == 0);
  }
  await_completion(rig->sender.cq);
  await_completion(rig->sender.cq);
}

static void two_arms_earn_one_event(struct Rig* rig) {
  ibv_req_notify_cq(rig->receiver.cq, 0);
  ibv_req_notify_cq(rig->receiver.cq, 0);
  deliver_message(rig);
  take_event(rig->receiver.channel);
  await_completion(rig->receiver.cq);
  CHECK(!await_event(rig->receiver.channel));
}

static void two_places_repeat_one_mistake(struct Rig* rig) {
  post_receive(rig->receiver.qp, 1, rig->buffers[0], rig->mr);
  for (int round = 0; round < 3; ++round) {
    post_receive(rig->receiver.qp, 2, rig->buffers[0], rig->mr);
    post_receive(rig->receiver.qp, 3, rig->buffers[0], rig->mr);
  }
}

static void objects_left_at_exit(struct Rig* rig) { rig->context = NULL; }

// The parent succeeds, and the child leaves all that it inherited.
static void child_errs(struct Rig* rig) {
  const pid_t child = fork();
  if (child == 0) {
    struct ibv_pd* pd = ibv_alloc_pd(rig->context);
    ibv_dealloc_pd(pd);
    ibv_dealloc_pd(pd);
    exit(0);  // NOLINT(concurrency-mt-unsafe): there is one thread.
  }
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  deliver_message(rig);
}

const struct Scenario kQueueScenarios[] = {
    SCENARIO(buffer_changed_after_wr_complete),
    SCENARIO(buffer_filled_before_wr_complete),
    SCENARIO(extended_failure_has_junk),
    SCENARIO(shared_receives_overlap),
    SCENARIO(shared_receives_take_turns),
    SCENARIO(refused_receive_is_forgotten),
    SCENARIO(everything_used_after_the_close),
    SCENARIO(cq_overruns),
    SCENARIO(send_fails_for_want_of_a_receive),
    SCENARIO(late_receive_is_slow_to_report),
    SCENARIO(ends_differ_in_what_is_never_used),
    SCENARIO(peer_sends_before_this_end_connects),
    SCENARIO(thread_waits_before_another_arms),
    SCENARIO(wake_up_missed_in_poll),
    SCENARIO(old_connection_speaks_after_a_reset),
    SCENARIO(fenced_reads_never_overlap),
    SCENARIO(two_arms_earn_one_event),
    SCENARIO(two_places_repeat_one_mistake),
    SCENARIO(objects_left_at_exit),
    SCENARIO(child_errs),
    {0},
};
