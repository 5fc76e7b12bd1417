// Conversations that are tested between threads, between processes and between hosts.
#pragma once

#include <cstdint>
#include <span>

#include "support/endpoint.h"
#include "support/process.h"

namespace verbena::test {

// The two ends of one send of each size, whose bytes and immediates are checked.
void send_each_size(const Endpoint& sender, std::span<const std::uint32_t> sizes,
                    const Channel& to_receiver);
void receive_each_size(const Endpoint& receiver, std::span<const std::uint32_t> sizes,
                       const Channel& to_sender);

// One end of a ping-pong that sleeps for every completion, so that a lost wake-up hangs it.
void play_by_events(const Endpoint& self, bool serves);

}  // namespace verbena::test
