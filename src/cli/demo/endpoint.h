// One end of a connection, made with nothing but the public verbs. Failures are thrown.
#pragma once

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "cli/demo/peer.h"

namespace verbena::demo {

// Throws if `code`, the result of `verb`, is not zero.
void check(int code, const char* verb);

struct EndpointOptions {
  ibv_qp_type type = IBV_QPT_RC;  // Or IBV_QPT_UD.
  std::size_t buffer_size = 0;
  std::uint32_t depth = 256;  // Of each queue.
  std::uint32_t max_inline = 0;
  bool work_request_api = false;
};

class Endpoint {
 public:
  using Bytes = std::span<std::byte>;

  // Returns once the peer's endpoint is ready too.
  Endpoint(const Peer& peer, const EndpointOptions& options);

  [[nodiscard]] const char* device_name() const { return ibv_get_device_name(context_->device); }
  [[nodiscard]] bool is_roce() const { return port_.link_layer == IBV_LINK_LAYER_ETHERNET; }

  // The registered memory, aligned to a page. Every `data` below lies within it.
  [[nodiscard]] Bytes buffer() const { return buffer_; }

  void post_receive(Bytes data);
  // A write or a read goes to the same place in the peer's buffer as `data` has in ours.
  void post(ibv_wr_opcode opcode, Bytes data, unsigned flags = IBV_SEND_SIGNALED);
  // The same as post(IBV_WR_SEND, ...), through the work-request API.
  void build_send(Bytes data, unsigned flags);

  // These poll until `count` successful completions have come.
  void await_sends(int count) { await(send_cq_.get(), count); }
  void await_receives(int count) { await(receive_cq_.get(), count); }

 private:
  template <class T>
  using Owned = std::unique_ptr<T, int (*)(T*)>;

  struct Address {
    ibv_gid gid;
    std::uint64_t buffer;
    std::uint32_t rkey;
    std::uint32_t qp_number;
    std::uint32_t lid;
    std::uint32_t first_psn;
  };

  static void await(ibv_cq* cq, int count);
  void create_qp(const EndpointOptions& options);
  [[nodiscard]] Address local_address() const;
  [[nodiscard]] ibv_ah_attr path_to_peer() const;
  void connect_reliably(std::uint32_t first_psn);
  void prepare_datagrams(std::uint32_t first_psn);
  [[nodiscard]] ibv_sge describe(Bytes data) const;

  // In order of creation, so that each outlives its users.
  std::vector<std::byte> storage_;
  Bytes buffer_;
  Owned<ibv_context> context_{nullptr, ibv_close_device};
  Owned<ibv_pd> pd_{nullptr, ibv_dealloc_pd};
  Owned<ibv_mr> mr_{nullptr, ibv_dereg_mr};
  Owned<ibv_cq> send_cq_{nullptr, ibv_destroy_cq};
  Owned<ibv_cq> receive_cq_{nullptr, ibv_destroy_cq};
  Owned<ibv_ah> ah_{nullptr, ibv_destroy_ah};  // UD only.
  Owned<ibv_qp> qp_{nullptr, ibv_destroy_qp};
  ibv_qp_ex* qp_ex_ = nullptr;
  ibv_port_attr port_{};
  Address remote_{};
};

}  // namespace verbena::demo
