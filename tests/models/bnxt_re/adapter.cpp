// A Broadcom RoCE adapter and its kernel driver, with fixed-size entries.
//
// MODEL_CHIP is "first" (BCM57414), "p5" (BCM57508, the default) or "p7" (BCM57608).
// All queues share one register, so on a plain page call run() before ringing for another queue.
//
// What can be injected:
//   paused 0|1             take doorbells, but carry out nothing
//   hold_completions 0|1   merge successful sends into the next completion or terminal entry
//   fatal QP               put it in error with an event, and no terminal entry
//   unknown_type QP, unknown_tag QP, unposted_send QP, unposted_receive QP
//                          write such a completion to its send CQ
//   variable_entries 0|1, atomics 0|1
//                          what the next context is told
#include <rdma/bnxt_re-abi.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include <bit>

#include "bnxt_re/engine.h"

namespace verbena::model {
namespace broadcom {
namespace {

// Neither is one short of a power of two, so the deepest rings have odd sizes.
constexpr std::uint32_t kMaxRequests = 4096;
constexpr std::uint32_t kMaxCompletions = 5000;
constexpr std::uint32_t kMaxQps = 1024;
// Both need the top bits of their fields.
constexpr std::uint32_t kFirstQpNumber = 0x70001;
constexpr std::uint32_t kFirstAddressId = 0x80000;

std::uint32_t depth_for(std::uint32_t asked, std::uint32_t limit, std::uint32_t spare) {
  if (asked > limit) throw Refusal{EINVAL};
  return std::min(std::bit_ceil(asked + spare), limit + spare);
}

// The search table that the driver pins after an RC send ring. P7's rows take half of their room.
std::size_t table_bytes(Chip chip, std::uint32_t depth) {
  if (chip == Chip::kFirst) return std::size_t{8} * depth;
  return std::size_t{16} * (chip == Chip::kP7 ? std::bit_ceil(depth) : depth);
}

Ring pin_ring(std::uint64_t address, std::uint32_t depth, std::size_t entry_bytes,
              std::size_t bytes_after = 0) {
  if (address == 0 || address % kPageSize != 0) violation("bnxt_re: a ring starts on a page");
  return {pin(address, depth * entry_bytes + bytes_after), depth};
}

class Broadcom final : public Adapter {
 public:
  explicit Broadcom(Chip chip) : chip_(chip) {}

  // The stock provider does not know P7's PCI id, so all three show P5's.
  [[nodiscard]] Identity identity() const override {
    return {"bnxt_re0", "1: CA", 0x14e4, 0x1750, 1, true};
  }

  void describe(ib_uverbs_query_device_resp& device) const override {
    device.fw_ver = 0x04'03'02'e1;
    device.max_qp = kMaxQps;
    device.max_qp_wr = kMaxRequests;
    device.max_cqe = kMaxCompletions;
    device.max_sge = device.max_sge_rd = 6;
    device.max_srq = device.max_mw = 1024;
    device.atomic_cap = has_atomics_ ? IBV_ATOMIC_GLOB : IBV_ATOMIC_NONE;
  }

  void open_context(const DriverData& data) override {
    constexpr std::array<std::uint32_t, 3> kChipNumbers{0x16d7, 0x1750, 0x1760};
    has_doorbell_page_ = false;
    data.reply(bnxt_re_uctx_resp{.max_qp = kMaxQps,
                                 .pg_size = kPageSize,
                                 .cqe_sz = 32,
                                 .max_cqd = kMaxCompletions,
                                 .comp_mask = chip_ == Chip::kP7 ? 0x43U : 0x03U,
                                 .chip_id0 = kChipNumbers.at(static_cast<int>(chip_)) | 1U << 16,
                                 .mode = has_variable_entries_ ? 1U : 0U});
  }

  void alloc_pd(std::uint32_t pd, const DriverData& data) override {
    if (data.output.size() < sizeof(bnxt_re_pd_resp))
      violation("bnxt_re: no room for a PD's reply");
    has_doorbell_page_ = true;
    data.reply(bnxt_re_pd_resp{.pdid = pd, .dpi = 1, .dbr = doorbells_.key()});
  }

  void create_ah(std::uint32_t handle, const ib_uverbs_ah_attr& attributes,
                 const DriverData& /*data*/) override {
    if (attributes.is_global == 0) throw Refusal{EINVAL};
    engine_.address_ids.insert(kFirstAddressId + handle);
    store(&shared_page_.bytes()[16], 4, kFirstAddressId + handle);
  }

  void create_cq(Cq& cq, const DriverData& data) override {
    if (!has_doorbell_page_) violation("bnxt_re: a CQ needs the page that the first PD brings");
    const Ring ring =
        pin_ring(data.request<std::uint64_t>(), depth_for(cq.entries, kMaxCompletions, 1), 32);
    CompletionRing& made = cqs_[cq.handle] = {ring, &cq};
    if (chip_ == Chip::kP7) made.toggle_page = std::make_unique<Memory>(kPageSize);
    cq.entries = ring.depth;
    data.reply(std::array<std::uint32_t, 6>{cq.handle, 0, 1, 0, made.toggle_page ? 1U : 0U});
  }

  void destroy_cq(Cq& cq) override {
    read_plain_register();
    cqs_.erase(cq.handle);
  }

  void create_qp(Qp& qp, const DriverData& data) override {
    if (qp.type != IBV_QPT_RC && qp.type != IBV_QPT_UD) throw Refusal{EOPNOTSUPP};
    if (qp.capacity.max_inline_data > 96) throw Refusal{EINVAL};
    const auto request = data.request<bnxt_re_qp_req>();
    const std::uint32_t sends = depth_for(qp.capacity.max_send_wr, kMaxRequests, 129);
    const std::uint32_t receives = depth_for(qp.capacity.max_recv_wr, kMaxRequests, 1);
    const std::size_t table = qp.type == IBV_QPT_RC ? table_bytes(chip_, sends) : 0;
    const QueuePair made{&qp,
                         request.qp_handle,
                         &cqs_.at(qp.send_cq->handle),
                         &cqs_.at(qp.receive_cq->handle),
                         pin_ring(request.qpsva, sends, Request::kBytes, table),
                         pin_ring(request.qprva, receives, Request::kBytes)};
    qp.number = kFirstQpNumber + qp.handle;
    engine_.pairs[qp.number] = made;
    data.reply(bnxt_re_qp_resp{.qpid = qp.number});
  }

  void modify_qp(Qp& qp, const ib_uverbs_modify_qp& change, const DriverData& /*data*/) override {
    read_plain_register();
    QueuePair& pair = engine_.pairs.at(qp.number);
    if ((change.attr_mask & IBV_QP_SQ_PSN) != 0) pair.next_psn = change.sq_psn & 0xffffff;
    if ((change.attr_mask & IBV_QP_STATE) == 0) return;
    if (qp.state == IBV_QPS_ERR && change.qp_state == IBV_QPS_RTS) throw Refusal{EINVAL};
    pair.datagrams_since_modify = 0;
    if (change.qp_state == IBV_QPS_ERR) Engine::break_down(pair);
    if (change.qp_state == IBV_QPS_RESET) {
      pair.sends.produced = pair.sends.consumed = 0;
      pair.receives.produced = pair.receives.consumed = 0;
      pair.owes_send_completion = false;
    }
  }

  void destroy_qp(Qp& qp) override {
    read_plain_register();
    engine_.pairs.erase(qp.number);
  }

  // GET_TOGGLE_MEM and RELEASE_TOGGLE_MEM.
  void call_method(ib_uverbs_ioctl_hdr& call) override {
    if (call.driver_id != RDMA_DRIVER_BNXT_RE && call.driver_id != 0) throw Refusal{EINVAL};
    if (call.length != sizeof call + call.num_attrs * sizeof(ib_uverbs_attr)) throw Refusal{EINVAL};
    if (call.object_id != 0x1002 || call.method_id > 0x1001) throw Refusal{EPROTONOSUPPORT};
    const auto attribute = [&](std::uint16_t id, std::uint16_t length) -> __u64& {
      for (ib_uverbs_attr& given : std::span(&call.attrs[0], call.num_attrs)) {
        if (given.attr_id == id && given.len == length) return given.data;
      }
      throw Refusal{EINVAL};
    };
    if (call.method_id == 0x1001) {
      if (toggle_handles_.erase(attribute(0x1000, 0)) == 0) violation("bnxt_re: no such toggle");
      return;
    }
    const auto cq = cqs_.find(static_cast<std::uint32_t>(attribute(0x1002, 4)));
    if (attribute(0x1001, 8) != 0 || cq == cqs_.end() || chip_ != Chip::kP7) throw Refusal{EINVAL};
    const auto answer = [&](std::uint16_t id, std::uint16_t length, std::uint64_t value) {
      store(reinterpret_cast<std::byte*>(attribute(id, length)), length,
            value);  // NOLINT(*-to-ptr)
    };
    answer(0x1003, 8, cq->second.toggle_page->key());
    answer(0x1004, 4, 0);
    answer(0x1005, 4, kPageSize);
    toggle_handles_.insert(attribute(0x1000, 0) = ++toggles_given_);
  }

  void rang(Memory& /*page*/, std::size_t offset) override {
    if (offset != 0) violation("bnxt_re: the doorbell is at byte 0");
    read_register();
  }

  void run() override {
    read_plain_register();
    if (!is_paused_) engine_.run();
  }

  void inject(std::string_view what, std::uint32_t value) override {
    const std::map<std::string_view, bool*> switches{
        {"paused", &is_paused_},
        {"hold_completions", &engine_.holds_completions},
        {"variable_entries", &has_variable_entries_},
        {"atomics", &has_atomics_}};
    if (switches.contains(what)) {
      *switches.at(what) = value != 0;
      return;
    }
    const QueuePair& pair = engine_.pairs.at(value);
    if (what == "fatal") {
      pair.qp->state = IBV_QPS_ERR;
      return raise_async_event(*pair.qp, IBV_EVENT_QP_FATAL);
    }
    const std::map<std::string_view, Completion> nonsense{
        {"unknown_type", {.type = 9, .words = {pair.tag}}},
        {"unknown_tag", {.type = Completion::kSent, .words = {0xdead'0000'beef}}},
        {"unposted_send", {.type = Completion::kSent, .words = {pair.tag, pair.sends.depth - 1}}},
        {"unposted_receive", {.type = Completion::kReceivedRc, .words = {0, pair.tag}}}};
    if (!nonsense.contains(what)) return Adapter::inject(what, value);
    pair.send_cq->write(nonsense.at(what));
  }

 private:
  void read_plain_register() {
    if (load(doorbells_.bytes().data(), 8) != 0) read_register();
  }

  void read_register() {
    const std::uint64_t doorbell = load(doorbells_.bytes().data(), 8);
    store(doorbells_.bytes().data(), 8, 0);
    const auto type = static_cast<unsigned>(doorbell >> 60);
    const auto id = static_cast<std::uint32_t>(doorbell >> 32 & 0xfffff);
    if ((doorbell >> 58 & 1) == 0) violation("bnxt_re: a doorbell has its valid bit");
    if (type == 0 && engine_.pairs.contains(id))
      return engine_.pairs[id].rang_sends(doorbell, chip_);
    if (type == 1 && engine_.pairs.contains(id)) return engine_.pairs[id].rang_receives(doorbell);
    if (type >= 4 && type <= 6 && cqs_.contains(id)) return cqs_[id].rang(type, doorbell);
    violation("bnxt_re: doorbell type " + std::to_string(type) + " for queue " +
              std::to_string(id));
  }

  Chip chip_;
  Memory shared_page_{kPageSize, Memory::Kind::kOrdinary, 0};
  Memory doorbells_{kPageSize, Memory::Kind::kDoorbell};
  Engine engine_;
  std::map<std::uint32_t, CompletionRing> cqs_;
  std::set<std::uint64_t> toggle_handles_;
  std::uint64_t toggles_given_ = 0;
  bool has_doorbell_page_ = false;
  bool is_paused_ = false;
  bool has_variable_entries_ = false;
  bool has_atomics_ = true;
};

}  // namespace
}  // namespace broadcom

std::unique_ptr<Adapter> make_adapter(std::string_view chip) {
  using broadcom::Broadcom, broadcom::Chip;
  if (chip == "first") return std::make_unique<Broadcom>(Chip::kFirst);
  if (chip == "p5" || chip.empty()) return std::make_unique<Broadcom>(Chip::kP5);
  if (chip == "p7") return std::make_unique<Broadcom>(Chip::kP7);
  violation("MODEL_CHIP is first, p5 or p7");
}

}  // namespace verbena::model
