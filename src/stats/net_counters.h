// What became of the packets that crossed the network.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace verbena::stats {

// Tools read these by position, so new ones go at the end.
enum class NetCounter : std::uint8_t {
  kSent,
  kReceived,
  kForwarded,  // To another process at this address.
  // Dropped:
  kUnsent,       // The kernel would not take it.
  kMalformed,    // Its length, opcode, version or partition is wrong.
  kBadIcrc,      // It was damaged, or its addresses were translated.
  kNoSuchQp,     // Or none that is ready for it.
  kWrongSource,  // The QP is connected elsewhere, or is of another type.
  kUnforwarded,  // Its process had no room for it.
};
inline constexpr auto kNetCounterNames =
    std::to_array<std::string_view>({"sent", "received", "forwarded", "unsent", "malformed",
                                     "bad_icrc", "no_such_qp", "wrong_source", "unforwarded"});

struct NetCounters {
  void add(NetCounter counter, std::uint64_t count = 1) {
    values[static_cast<std::size_t>(counter)].fetch_add(count, std::memory_order_relaxed);
  }

  std::array<std::atomic<std::uint64_t>, 16> values{};
};

}  // namespace verbena::stats
