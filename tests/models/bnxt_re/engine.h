// The part of the modelled adapter that carries out requests, between its own QPs.
#pragma once

#include <map>
#include <set>

#include "bnxt_re/rings.h"

namespace verbena::model::broadcom {

class Engine {
 public:
  void run();
  static void break_down(QueuePair& pair);

  std::map<std::uint32_t, QueuePair> pairs;
  std::set<std::uint32_t> address_ids;
  // One completion then stands for all the sends before it, up to the next failure.
  bool holds_completions = false;

 private:
  enum Outcome : std::uint8_t {
    kDone = 0,
    kLocalLength = 2,
    kLocalProtection = 4,
    kRemoteInvalid = 6,
    kRemoteAccess = 7,
    kRemoteOperation = 8,
    kNoReceive = 9,
    kNoAnswer = 10,
    kWaiting = 0xff,  // Not a status.
  };
  class Buffers;

  void run(QueuePair& pair);
  Outcome execute(QueuePair& pair, const Request& request);
  Outcome send_datagram(QueuePair& pair, const Request& request, const Buffers& data);
  static Outcome send(QueuePair& peer, const Request& request, const Buffers& data);
  static Outcome access(QueuePair& peer, const Request& request, const Buffers& data);
  static Outcome receive(QueuePair& peer, std::span<const std::byte> message,
                         Completion completion);
  QueuePair* listener(std::uint32_t number, ibv_qp_type type);
};

}  // namespace verbena::model::broadcom
