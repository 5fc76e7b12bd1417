// Packets to a program's QPs, from another machine and from a process of the fabric.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

#include "fuzz/ring_peer.h"
#include "fuzz/roce_peer.h"
#include "fuzz/targets.h"

namespace verbena::fuzz {
namespace {

// Before the library has read its options. Returns the capture file.
int turn_on_watching() {
  const int capture = memfd_create("fuzz-capture", MFD_CLOEXEC);
  // NOLINTBEGIN(concurrency-mt-unsafe): no other thread reads the environment.
  setenv("VERBENA_PCAP", text("/proc/self/fd/{}", capture).c_str(), 1);
  setenv("VERBENA_STRICT", "1", 1);
  // NOLINTEND(concurrency-mt-unsafe)
  return capture;
}

}  // namespace

void fuzz_roce(Input& input) {
  {
    RocePeer peer;
    Program program(lasting_memory(), peer.place(), input);
    play_traffic(program, peer, input);
  }
  settle();
}

void fuzz_ring(Input& input) {
  {
    RingPeer peer;
    Program program(lasting_memory(), peer.place(), input);
    peer.meet(program.qp(0).qp->qp_num);
    play_traffic(program, peer, input);
  }
  settle();
}

// --pcap and --strict each read what arrives for themselves, before the transport has checked it.
void fuzz_watched(Input& input) {
  static const int capture = turn_on_watching();
  input.one_in(4) ? fuzz_roce(input) : fuzz_ring(input);
  insist(ftruncate(capture, 0) == 0, "the capture can be emptied");
}

}  // namespace verbena::fuzz
