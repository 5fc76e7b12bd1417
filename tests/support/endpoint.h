// One QP with all that it needs: a device, a CQ for each queue, and a registered buffer.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <memory>

#include "support/buffer.h"
#include "support/connection.h"
#include "support/device.h"
#include "support/request.h"

namespace verbena::test {

inline constexpr std::size_t kGrhSize = sizeof(ibv_grh);

enum class Api : std::uint8_t { kPostSend, kWorkRequest };

struct Options {
  ibv_qp_type type = IBV_QPT_RC;
  Api api = Api::kPostSend;
  std::uint64_t send_ops = 0;  // For Api::kWorkRequest; 0 asks for the type's usual operations.
  ibv_qp_cap capacity = {.max_send_wr = 64,
                         .max_recv_wr = 64,
                         .max_send_sge = 4,
                         .max_recv_sge = 4,
                         .max_inline_data = 64};
  int cq_size = 256;
  bool signal_all = false;
  bool with_channel = false;
  std::size_t buffer_size = std::size_t{64} * 1024;
  unsigned buffer_access = kFullAccess;
  Connection connection;

  // The endpoint makes its own of each of these that it needs and is not given.
  std::shared_ptr<Device> device;
  ibv_pd* pd = nullptr;
  ibv_cq* cq = nullptr;  // For both queues.
  ibv_srq* srq = nullptr;
  ibv_xrcd* xrcd = nullptr;
};

class Endpoint {
 public:
  explicit Endpoint(const Options& options = {});

  [[nodiscard]] const Device& device() const { return *options_.device; }
  [[nodiscard]] const std::shared_ptr<Device>& shared_device() const { return options_.device; }
  [[nodiscard]] ibv_pd* pd() const { return options_.pd; }
  [[nodiscard]] ibv_qp* qp() const { return qp_.get(); }
  [[nodiscard]] ibv_qp_ex* qp_ex() const { return ibv_qp_to_qp_ex(qp()); }
  [[nodiscard]] ibv_xrcd* xrcd() const { return options_.xrcd; }
  [[nodiscard]] ibv_comp_channel* channel() const { return channel_.get(); }
  [[nodiscard]] ibv_cq* send_cq() const { return send_cq_ ? send_cq_.get() : options_.cq; }
  [[nodiscard]] ibv_cq* receive_cq() const { return receive_cq_ ? receive_cq_.get() : options_.cq; }

  [[nodiscard]] const Buffer& buffer() const { return buffer_; }
  [[nodiscard]] ibv_sge sge(std::size_t length, std::size_t offset = 0) const;
  [[nodiscard]] ibv_sge stage(const Bytes& bytes, std::size_t offset = 0) const;
  [[nodiscard]] Bytes read(std::size_t length, std::size_t offset = 0) const;
  [[nodiscard]] Remote peer_memory(std::size_t offset = 0) const;
  // The bytes that precede the payload in a receive.
  [[nodiscard]] std::size_t header_size() const;

  [[nodiscard]] Address address() const;
  void connect(const Address& peer, ibv_qp_state state = IBV_QPS_RTS);
  // Where UD and XRC requests go; connect() sets it to the peer.
  [[nodiscard]] Destination& destination() { return destination_; }
  // For the transitions that need no other attribute.
  void move_to(ibv_qp_state state) const;
  [[nodiscard]] ibv_qp_state state() const { return query(qp()).qp_state; }
  void destroy_qp() { qp_.reset(); }

  [[nodiscard]] int try_post(Request request) const;
  void post(const Request& request) const;
  void post_receive(const SgeList& entries, std::uint64_t id = 0) const;
  [[nodiscard]] ibv_wc next_send() const;
  [[nodiscard]] ibv_wc next_receive() const;
  // Posts the request and waits for its completion.
  [[nodiscard]] ibv_wc_status execute(const Request& request) const;

 private:
  void create_qp();

  Options options_;
  Buffer buffer_;
  Owned<ibv_comp_channel> channel_;
  Owned<ibv_cq> send_cq_;
  Owned<ibv_cq> receive_cq_;
  Owned<ibv_xrcd> xrcd_;
  Owned<ibv_srq> xrc_srq_;
  Owned<ibv_ah> ah_;
  Owned<ibv_qp> qp_;
  Destination destination_;
  Remote peer_memory_;
};

// A fetch-add whose result goes to the start of the requester's buffer.
Request fetch_add(const Endpoint& requester, Remote target, std::uint64_t amount);

struct Pair {
  Endpoint requester;
  Endpoint responder;
};

// The options for the other end: the same, except that XRC_SEND talks to XRC_RECV.
Options counterpart(Options options);

// Unless the options name a device, each end opens its own, and so has its own async events.
Pair connected_pair(const Options& requester, const Options& responder);
Pair connected_pair(const Options& both = {});

}  // namespace verbena::test
