// Queue pairs that send, and the address handles of their datagrams.
#pragma once

#include "core/address_handle.h"
#include "core/auditor.h"
#include "providers/soft/engine.h"
#include "providers/soft/soft_shared_receive_queue.h"

namespace verbena::soft {

class SoftAddress final : public AddressHandle {
 public:
  SoftAddress(ProtectionDomain& domain, const Path& path) : AddressHandle(domain), path_(path) {}
  [[nodiscard]] const Path& path() const { return path_; }

 private:
  Path path_;
};

class SoftQueuePair final : public QueuePair, public AuditedQueuePair {
 public:
  SoftQueuePair(SoftContext& owner, Network& network, std::uint32_t qp_number,
                const ibv_qp_init_attr_ex& attr);

  Result<void> allocate_queues();
  Engine& engine() { return engine_; }

  Result<void> retire() override;
  void announce(const SendingTerms& terms) override;
  void catch_up() override {
    if (!is_parents()) network_.progress().catch_up();
  }

 private:
  [[nodiscard]] SoftSharedReceiveQueue* shared_queue() const {
    return qp_base.srq != nullptr ? &static_cast<SoftSharedReceiveQueue&>(object_of(qp_base.srq))
                                  : nullptr;
  }
  transport::SendQueue& sends() { return engine_.endpoint().requester().queue(); }
  void forget_attributes();
  void purge_completions();
  Result<void> check_sends_allowed();
  void complete_entry(transport::SendEntry& entry, const ibv_send_wr& wr);
  // Under `lock_`.
  bool add_receive(std::uint64_t id, std::span<const ibv_sge> list);
  Result<link::Link*> reach(std::uint32_t dest_qp);
  Result<void> set_address(const ibv_qp_attr& attr, int mask);
  Result<void> set_remote_address(const ibv_qp_attr& attr, int mask, const Path& path);

  Result<void> stage_send(const SendRequest& request) override;
  bool stage_simple(const ibv_send_wr& wr) override;
  bool post_simple(const ibv_send_wr& wr) override;
  void commit_sends() override;
  void discard_sends() override { sends().discard(); }
  Result<void> stage_receive(const ibv_recv_wr& request) override;
  void commit_receives() override {}
  bool post_simple_receive(const ibv_recv_wr& request) override;
  Result<void> apply(const ibv_qp_attr& asked, int mask) override;
  Result<ibv_qp_attr> read_attributes(int mask) override;
  Result<void> join_group(const ibv_gid& group, std::uint16_t /*lid*/) override {
    if (is_parents()) return refuse_inherited();
    return network_.groups().join(to_wire(group), number());
  }
  Result<void> leave_group(const ibv_gid& group, std::uint16_t /*lid*/) override {
    if (is_parents()) return refuse_inherited();
    return network_.groups().leave(to_wire(group), number());
  }

  Network& network_;  // Not for a forked child to use.
  SpinLock& lock_;
  // What the program last set, which posting can read without `lock_`. The real state may have
  // moved on to an error, where posting is allowed all the same.
  ibv_qp_state requested_state_ = IBV_QPS_RESET;
  ibv_ah_attr address_{};
  Engine engine_;
};

}  // namespace verbena::soft
