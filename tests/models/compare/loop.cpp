#include "compare/loop.h"

#include <dlfcn.h>
#include <sys/mman.h>

#include <stdexcept>

#include "harness/control.h"

namespace verbena::model {
namespace {

constexpr std::uintptr_t kMemoryAddress = 0x1000'0000;

ibv_ah_attr own_address(ibv_context* context) {
  ibv_ah_attr address{.grh = {.hop_limit = 1}, .is_global = 1, .port_num = 1};
  must(ibv_query_gid(context, 1, 0, &address.grh.dgid), "ibv_query_gid");
  return address;
}

}  // namespace

void must(int code, const char* verb) {
  if (code != 0) throw std::runtime_error(std::string(verb) + " gave " + std::to_string(code));
}

std::string loaded_library() {
  Dl_info found{};
  must(dladdr(dlsym(RTLD_DEFAULT, "ibv_open_device"), &found) != 0 ? 0 : -1, "dladdr");
  return found.dli_fname;
}

Loop::Loop() {
  control();  // Without a model, the first device could be a real one.
  ibv_device** devices = must(ibv_get_device_list(nullptr), "ibv_get_device_list");
  context = devices[0] != nullptr ? ibv_open_device(devices[0]) : nullptr;
  ibv_free_device_list(devices);
  must(context, "opening the model");
  must(ibv_query_device(context, &limits), "ibv_query_device");
  pd = must(ibv_alloc_pd(context), "ibv_alloc_pd");
  channel = must(ibv_create_comp_channel(context), "ibv_create_comp_channel");

  void* start =
      mmap(reinterpret_cast<void*>(kMemoryAddress), kBytes,  // NOLINT(*-int-to-ptr)
           PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  must(start != MAP_FAILED ? 0 : errno, "mmap");
  memory = {static_cast<std::uint8_t*>(start), kBytes};
  region = must(ibv_reg_mr(pd, start, kBytes, kAllAccess), "ibv_reg_mr");
}

// Closing a device destroys its objects.
Loop::~Loop() {
  ibv_close_device(context);
  munmap(memory.data(), memory.size());
}

void Loop::create_qps(const LoopOptions& options) {
  const ibv_qp_cap& asked = options.capacities;
  const auto create_cq = [&](std::uint32_t entries) {
    return must(ibv_create_cq(context, static_cast<int>(entries), nullptr, channel, 0),
                "ibv_create_cq");
  };
  for (ibv_qp*& qp : qps) {
    ibv_cq* send_cq = create_cq(asked.max_send_wr + (options.shares_cq ? asked.max_recv_wr : 0));
    ibv_qp_init_attr_ex attr{.send_cq = send_cq,
                             .recv_cq = options.shares_cq ? send_cq : create_cq(asked.max_recv_wr),
                             .cap = asked,
                             .qp_type = options.type,
                             .sq_sig_all = options.signals_all ? 1 : 0,
                             .comp_mask = IBV_QP_INIT_ATTR_PD,
                             .pd = pd,
                             .send_ops_flags = options.send_ops};
    if (options.send_ops != 0) attr.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    qp = must(ibv_create_qp_ex(context, &attr), "ibv_create_qp_ex");
    granted = attr.cap;
  }
  if (options.type == IBV_QPT_UD) {
    ibv_ah_attr address = own_address(context);
    ah = must(ibv_create_ah(pd, &address), "ibv_create_ah");
  }
}

void Loop::connect() {
  if (context->device->transport_type == IBV_TRANSPORT_IWARP) {
    return control().connect(qps[0]->qp_num, qps[1]->qp_num);
  }
  connect_by_modify(0);
  connect_by_modify(1);
}

void Loop::connect_by_modify(int side) {
  ibv_qp* qp = qps.at(side);
  ibv_qp_attr attr{.path_mtu = IBV_MTU_1024,
                   .qkey = kQkey,
                   .rq_psn = kFirstPsn,
                   .sq_psn = kFirstPsn,
                   .dest_qp_num = qps.at(1 - side)->qp_num,
                   .qp_access_flags = kAllAccess,
                   .ah_attr = own_address(context),
                   .max_rd_atomic = 1,
                   .max_dest_rd_atomic = 1,
                   .port_num = 1,
                   .rnr_retry = 7};
  const auto step = [&](ibv_qp_state state, int common, int rc_only, int ud_only) {
    attr.qp_state = state;
    const int mask = IBV_QP_STATE | common | (qp->qp_type == IBV_QPT_RC ? rc_only : ud_only);
    must(ibv_modify_qp(qp, &attr, mask), "ibv_modify_qp");
  };
  step(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT, IBV_QP_ACCESS_FLAGS, IBV_QP_QKEY);
  step(IBV_QPS_RTR, 0,
       IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
           IBV_QP_MIN_RNR_TIMER,
       0);
  step(IBV_QPS_RTS, IBV_QP_SQ_PSN,
       IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC, 0);
}

void Loop::move_to(int side, ibv_qp_state state) {
  ibv_qp_attr attr{.qp_state = state};
  must(ibv_modify_qp(qps.at(side), &attr, IBV_QP_STATE), "ibv_modify_qp");
}

}  // namespace verbena::model
