#include "fuzz/traffic.h"

#include "fuzz/machine.h"

namespace verbena::fuzz {
namespace {

enum class Turn : std::uint8_t {
  kRequest,
  kAnswer,
  kSend,
  kReceive,
  kPoll,
  kThread,
  kTime,
  kManage,
  kMeddle,
};

}  // namespace

void play_traffic(Program& program, Peer& peer, Input& input) {
  using enum Turn;
  Forger forger(program, peer.most_payload());
  const Peer::Listener listener = [&](const auto& packet, auto payload) {
    forger.hear(packet, payload);
  };
  while (!input.empty()) {
    switch (input.pick({kRequest, kRequest, kRequest, kAnswer, kAnswer, kSend, kSend, kReceive,
                        kReceive, kPoll, kPoll, kThread, kTime, kManage, kMeddle})) {
      case kRequest:
        peer.send(forger.request(input), input);
        break;
      case kAnswer:
        peer.listen(listener);
        peer.send(forger.answer(input), input);
        break;
      case kSend:
        program.post_send(input);
        break;
      case kReceive:
        program.post_receive(input);
        break;
      case kPoll:
        program.poll();
        break;
      case kThread:
        run_thread();
        peer.listen(listener);
        break;
      case kTime:
        pass_time(input.pick({kSecond, 2 * kMillisecond, 60 * kMillisecond}));
        break;
      case kManage:
        program.manage(input);
        break;
      case kMeddle:
        peer.meddle(program, input);
        break;
    }
  }
  run_thread();
  peer.listen(listener);
}

void settle() {
  constexpr int kMostTimers = 64;
  for (int timers = 0; timers < kMostTimers && pass_time(10 * kSecond); ++timers) {
  }
  sent_packets().clear();
}

}  // namespace verbena::fuzz
