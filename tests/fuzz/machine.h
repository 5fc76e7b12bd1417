// The machine on which the library finds itself. This program defines a few of libc's functions, so
// the library is the one that users get, and yet has one thread, simulated time and no network.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <deque>
#include <string>
#include <vector>

#include "core/clock.h"
#include "wire/packet.h"

namespace verbena::fuzz {

// Gives the process a fabric of its own, --net with kOwnAddress, and no other option.
void set_up_machine();
const std::string& fabric_name();

// Runs the library's thread, on the caller's stack, until it would sleep.
void run_thread();
// Moves the clock to the library's next timer, but by no more than `most`, and runs the thread.
// False if that reached no timer.
bool pass_time(Nanoseconds most);
std::size_t open_descriptors();

// --- The network, in machine_network.cpp. An IP socket is an eventfd, so nothing can leave. ---
inline constexpr const char* kOwnAddress = "192.0.2.1";
constexpr wire::Gid host(std::uint8_t number) {
  return {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 192, 0, 2, number};
}
inline constexpr wire::Gid kOwnHost = host(1);
inline constexpr wire::Gid kPeerHost = host(2);
inline constexpr wire::Gid kGroup = {0xff, 0x0e, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
inline constexpr std::uint16_t kSourcePort = 49152;

struct Datagram {
  wire::Gid remote;
  std::vector<std::byte> bytes;
  int segment_size = 0;  // If the kernel has joined several packets.
};
void deliver(Datagram datagram);
// One packet each.
std::deque<Datagram>& sent_packets();

// --- For defining libc's functions. ---
#define VERBENA_INTERPOSED extern "C" [[gnu::visibility("default")]]

template <class Function>
Function* in_libc(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace verbena::fuzz
