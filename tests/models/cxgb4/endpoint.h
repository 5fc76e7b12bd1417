// One end of an iWARP connection: it carries out requests and completes them.
#pragma once

#include <optional>
#include <vector>

#include "cxgb4/egress_queue.h"
#include "cxgb4/ingress_queue.h"

namespace verbena::model::chelsio {

// Ways to misbehave, which the whole adapter shares. Those that hold a value apply once.
struct Quirks {
  std::optional<std::uint32_t> opcode;
  std::optional<std::uint32_t> status;
  std::optional<std::uint32_t> position;
  bool holds_reads = false;  // Later requests then complete before a read does.
  bool hides_solicited = false;
  bool is_in_lockstep = false;
};

class Endpoint {
 public:
  Endpoint(Qp& qp, std::uint32_t id_mask, IngressQueue& send_cq, IngressQueue& receive_cq,
           Quirks& quirks);

  void connect(Endpoint& peer);
  // Moves this end and its peer to the error state, as the kernel does when a connection ends.
  void disconnect();
  // Takes in what was posted, and then carries out what it can.
  void catch_up();
  void run();
  void complete(Completion completion);

  EgressQueue sends;
  EgressQueue receives;

 private:
  using Pieces = std::vector<Bytes>;

  void send(Entry& entry);
  void write(Entry& entry);
  void read(Entry& entry);
  // These three act on the responder's end.
  void accept_send(const Pieces& data, std::uint32_t opcode, std::uint32_t key);
  void accept_write(const Pieces& data, const Entry& entry);
  void refuse(std::uint32_t opcode, std::uint32_t status);

  // The data of a send or write, or nothing if the request has failed for a bad key.
  std::optional<Pieces> gather(Entry& entry, std::uint32_t opcode);
  [[nodiscard]] std::optional<Pieces> resolve_list(std::span<const std::byte> list,
                                                   unsigned access) const;
  void complete_request(const Entry& entry, std::uint32_t opcode, std::uint32_t status);
  void stop();

  Qp& qp_;
  IngressQueue& send_cq_;
  IngressQueue& receive_cq_;
  Quirks& quirks_;
  Endpoint* peer_ = nullptr;
  std::uint32_t next_message_ = 1;
  std::vector<Completion> held_reads_;
  bool was_flushed_ = false;
};

}  // namespace verbena::model::chelsio
