// A Chelsio adapter with the kernel's iw_cxgb4 driver in front of it.
//
// MODEL_CHIP is "t6" (the default) or "t5". The T5 has no write with immediate data, and so many
// queues to a doorbell page that all QPs but the first ring by number.
//
// Control::inject knows:
//   "opcode", "status", "position"  replace that field of the next completion
//   "hold-reads"                    1 holds back read responses, and 0 lets them go
//   "setup-read", "terminate"       a completion that ends no request, for the QP of that number
//   "short-completions"             1 makes the driver one that has only 32-byte completions
//   "ring-size"                     what the next CQ or QP is said to hold
//   "hide-solicited"                1 completes a solicited send as a plain one, as stock needs
//   "lockstep"                      1 promises a run after every post, so a plain page loses none
//   "run-in-destroy"                1 has the adapter run just before the next QP is destroyed
#include <rdma/cxgb4-abi.h>

#include <map>
#include <utility>

#include "cxgb4/endpoint.h"
#include "harness/adapter.h"

namespace verbena::model {
namespace chelsio {
namespace {

constexpr std::uint32_t kFirstId = 1054;
constexpr std::uint32_t kIdCount = 4096;
constexpr std::uint32_t kMaxInline = 280;
constexpr std::uint32_t kMaxRequests = 8190;

class Driver final : public Adapter {
 public:
  explicit Driver(bool is_t6) : is_t6_(is_t6), id_mask_(is_t6 ? 31 : 63) {
    for (const std::size_t offset : {8, 24}) {  // The range of QP ids, and of CQ ids.
      put_native<std::uint64_t>(status_page_.bytes(), offset, kFirstId);
      put_native<std::uint64_t>(status_page_.bytes(), offset + 8, kIdCount);
    }
  }

  [[nodiscard]] Identity identity() const override {
    const std::uint16_t device = is_t6_ ? 0x6401 : 0x5401;
    return {"cxgb4_0", "4: RNIC", 0x1425, device, C4IW_UVERBS_ABI_VERSION, false};
  }

  void describe(ib_uverbs_query_device_resp& device) const override {
    device.fw_ver = 0x011b0500;
    device.max_qp_wr = kMaxRequests;
    device.max_cqe = 65518;
    device.max_ah = 0;
    device.max_srq = 64;
    device.max_srq_wr = kMaxRequests;
    device.max_srq_sge = 4;
    device.device_cap_flags = IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_MGT_EXTENSIONS;
  }

  void open_context(const DriverData& data) override {
    data.reply(c4iw_alloc_ucontext_resp{status_page_.key(), kPageSize});
  }

  void alloc_pd(std::uint32_t pd, const DriverData& data) override {
    if (data.output.size() < sizeof(c4iw_alloc_pd_resp)) throw Refusal{EFAULT};
    data.reply(c4iw_alloc_pd_resp{pd});
  }

  void create_cq(Cq& cq, const DriverData& data) override {
    if ((data.request<c4iw_create_cq>().flags & C4IW_64B_CQE) == 0) {
      violation("only 64-byte completions are modelled");
    }
    if (cq.entries < 1 || cq.entries > 65518) throw Refusal{EINVAL};
    const std::uint32_t id = kFirstId + cq.handle;
    const IngressQueue& queue = cqs_.try_emplace(cq.handle, cq, id, id_mask_).first->second;
    data.reply(c4iw_create_cq_resp{.key = queue.ring().key(),
                                   .gts_key = queue.doorbell().key(),
                                   .memsize = queue.ring().bytes().size(),
                                   .cqid = id,
                                   .size = std::exchange(ring_size_, {}).value_or(queue.size()),
                                   .qid_mask = id_mask_,
                                   .flags = has_short_completions_ ? 0U : unsigned{C4IW_64B_CQE}});
  }

  void destroy_cq(Cq& cq) override { cqs_.erase(cq.handle); }

  void create_qp(Qp& qp, const DriverData& data) override {
    if (qp.type != IBV_QPT_RC) throw Refusal{EOPNOTSUPP};
    ibv_qp_cap& capacity = qp.capacity;
    if (capacity.max_inline_data > kMaxInline) throw Refusal{EINVAL};
    if (std::max(capacity.max_send_wr, capacity.max_recv_wr) > kMaxRequests) throw Refusal{E2BIG};

    qp.number = kFirstId + 2 * (qp.handle - 1);  // A destroyed QP's number is soon used again.
    const Endpoint& end = endpoints_
                              .try_emplace(qp.number, qp, id_mask_, cqs_.at(qp.send_cq->handle),
                                           cqs_.at(qp.receive_cq->handle), quirks_)
                              .first->second;
    capacity.max_send_wr = end.sends.size() - 1;
    capacity.max_recv_wr = end.receives.size() - 1;
    capacity.max_inline_data = kMaxInline;
    data.reply(
        c4iw_create_qp_resp{.sq_key = end.sends.ring().key(),
                            .rq_key = end.receives.ring().key(),
                            .sq_db_gts_key = end.sends.doorbell().key(),
                            .rq_db_gts_key = end.receives.doorbell().key(),
                            .sq_memsize = end.sends.ring().bytes().size(),
                            .rq_memsize = end.receives.ring().bytes().size(),
                            .sqid = qp.number,
                            .rqid = qp.number + 1,
                            .sq_size = std::exchange(ring_size_, {}).value_or(end.sends.size()),
                            .rq_size = end.receives.size(),
                            .qid_mask = id_mask_,
                            .flags = is_t6_ ? unsigned{C4IW_QPF_WRITE_W_IMM} : 0U});
  }

  void modify_qp(Qp& qp, const ib_uverbs_modify_qp& change, const DriverData& /*data*/) override {
    const bool is_idle = qp.state <= IBV_QPS_RTR;  // The driver makes no difference between them.
    if (change.attr_mask & (IBV_QP_SQ_PSN | IBV_QP_RQ_PSN)) throw Refusal{EINVAL};
    if ((change.attr_mask & IBV_QP_ACCESS_FLAGS) && !is_idle) throw Refusal{EIO};
    if (!(change.attr_mask & IBV_QP_STATE) || change.qp_state == qp.state) return;

    if (change.qp_state == IBV_QPS_ERR) return endpoints_.at(qp.number).disconnect();
    if (change.qp_state > IBV_QPS_RTR || qp.state == IBV_QPS_RTS) throw Refusal{EINVAL};
  }

  void destroy_qp(Qp& qp) override {
    if (std::exchange(runs_in_destroy_, false)) run();
    endpoints_.at(qp.number).disconnect();
    endpoints_.erase(qp.number);
  }

  void rang(Memory& page, std::size_t offset) override {
    for (auto& [number, end] : endpoints_) {
      if (&page == &end.sends.doorbell()) end.sends.rang(offset);
      if (&page == &end.receives.doorbell()) end.receives.rang(offset);
    }
    for (auto& [handle, queue] : cqs_) {
      if (&page == &queue.doorbell()) queue.rang(offset);
    }
  }

  void run() override {
    for (auto& [handle, queue] : cqs_) queue.catch_up();
    for (auto& [number, end] : endpoints_) end.catch_up();
    for (auto& [number, end] : endpoints_) end.run();
  }

  void connect(Qp& qp, Qp& peer) override {
    endpoints_.at(qp.number).connect(endpoints_.at(peer.number));
  }

  void inject(std::string_view what, std::uint32_t value) override {
    if (what == "opcode") {
      quirks_.opcode = value;
    } else if (what == "status") {
      quirks_.status = value;
    } else if (what == "position") {
      quirks_.position = value;
    } else if (what == "hold-reads") {
      quirks_.holds_reads = value != 0;
    } else if (what == "hide-solicited") {
      quirks_.hides_solicited = value != 0;
    } else if (what == "lockstep") {
      quirks_.is_in_lockstep = value != 0;
    } else if (what == "run-in-destroy") {
      runs_in_destroy_ = value != 0;
    } else if (what == "setup-read") {
      endpoints_.at(value).complete({.opcode = 2, .key = 1});
    } else if (what == "terminate") {
      endpoints_.at(value).complete({.opcode = 7});
    } else if (what == "short-completions") {
      has_short_completions_ = value != 0;
    } else if (what == "ring-size") {
      ring_size_ = value;
    } else {
      Adapter::inject(what, value);
    }
  }

 private:
  bool is_t6_;
  std::uint32_t id_mask_;
  Memory status_page_{kPageSize};
  std::map<std::uint32_t, IngressQueue> cqs_;    // By handle.
  std::map<std::uint32_t, Endpoint> endpoints_;  // By QP number.
  Quirks quirks_;
  bool has_short_completions_ = false;
  bool runs_in_destroy_ = false;
  std::optional<std::uint32_t> ring_size_;
};

}  // namespace
}  // namespace chelsio

std::unique_ptr<Adapter> make_adapter(std::string_view chip) {
  if (!chip.empty() && chip != "t5" && chip != "t6") violation("MODEL_CHIP is t5 or t6");
  return std::make_unique<chelsio::Driver>(chip != "t5");
}

}  // namespace verbena::model
