// A peer in the same fabric, with a slot of its own. It writes its half of the link by hand.
#pragma once

#include "fuzz/traffic.h"
#include "link/doorbell.h"
#include "link/rendezvous.h"
#include "link/ring.h"

namespace verbena::fuzz {

class RingPeer final : public Peer {
 public:
  RingPeer();
  ~RingPeer() override;

  // Greets the device, which has `qp_number`, whether or not it has connected to us.
  void meet(std::uint32_t qp_number);
  // Ends, as far as the device can tell.
  void hang_up();

  [[nodiscard]] Program::PeerPlace place() const override;
  [[nodiscard]] std::size_t most_payload() const override { return link::kMaxPayload; }
  void send(const Forgery& forgery, Input& input) override;
  void listen(const Listener& listener) override;
  void meddle(const Program& program, Input& input) override;

  // --- For a greeting made elsewhere. ---
  [[nodiscard]] const link::Directory& directory() const { return directory_; }
  [[nodiscard]] const link::Directory::Claim& claim() const { return claim_; }
  // The segment, the mailbox and the doorbell.
  [[nodiscard]] std::array<int, 3> passed() const;

 private:
  [[nodiscard]] link::Segment& own() const { return *segment_.mapping.as<link::Segment>(); }
  void write_record(const Forgery& forgery, Input& damage);
  void forward(const Forgery& forgery, Input& input);
  void scribble_on_board(const Program& program, Input& input);
  void signal();

  link::Directory directory_;
  link::Directory::Claim claim_;
  link::SharedMemory segment_;
  link::SharedMemory mailbox_;
  Descriptor bell_;
  Descriptor socket_;
  Mapping device_segment_;
  link::Doorbell device_;
  std::uint32_t device_slot_ = 0;
  link::RingWriter writer_;
  link::RingReader reader_;
  link::AckWriter acks_;
  link::AckReader device_acks_;
  bool is_deaf_ = false;
  std::vector<std::uint32_t> scribbled_;  // Entries of the device's board.
};

}  // namespace verbena::fuzz
