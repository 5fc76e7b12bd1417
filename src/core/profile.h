// Another adapter's limits and features, for the software device to take on.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/config.h"
#include "core/result.h"

namespace verbena {

// In each, more is better. A feature is 1 if the adapter has it and 0 if not.
enum class Figure : std::uint8_t {
  kMaxMrSize,
  kMaxQp,
  kMaxQpWr,
  kMaxSge,
  kMaxSgeRd,
  kMaxCq,
  kMaxCqe,
  kMaxMr,
  kMaxPd,
  kMaxQpRdAtom,
  kMaxQpInitRdAtom,
  kMaxMw,
  kMaxMcastGrp,
  kMaxMcastQpAttach,
  kMaxAh,
  kMaxSrq,
  kMaxSrqWr,
  kMaxSrqSge,
  kMaxDmSize,
  kNumCompVectors,
  kActiveMtu,  // In bytes.
  kMaxMsgSz,
  kGidTblLen,
  kMaxInlineData,
  kAtomics,  // The first feature.
  kUc,
  kUd,
  kXrc,
  kSendWithImm,
  kFlush,
  kAtomicWrite,
  kMwType2,
  kSrqResize,
  kOdp,
  kImplicitOdp,
  kTimestamps,
  kCount,
};

struct FigureRule {
  Figure figure;
  const char* name;  // As ibv_devinfo prints it, if it does, and as a configuration file's key.
  std::uint64_t least = 0;
  std::uint64_t most = 1;

  [[nodiscard]] bool is_feature() const { return figure >= Figure::kAtomics; }
};

// In the order of Figure.
std::span<const FigureRule> figure_rules();
inline const FigureRule& rule_of(Figure figure) {
  return figure_rules()[static_cast<std::size_t>(figure)];
}

// What one index of a RoCE GID table holds. The addresses themselves are this machine's.
struct GidSlot {
  enum class Address : std::uint8_t { kEmpty, kLinkLocal, kIpv4, kIpv6 };
  Address address = Address::kEmpty;
  bool roce_v1 = false;

  bool operator==(const GidSlot&) const = default;
};

// An address vector's index has eight bits.
inline constexpr std::size_t kMaxGidSlots = 256;

struct Profile {
  std::string name;    // Safe to print.
  std::string caveat;  // What the user should hear once about its file, or empty.
  // Where one is missing the device keeps its own, as it does for the next two.
  std::array<std::optional<std::uint64_t>, static_cast<std::size_t>(Figure::kCount)> figures;
  std::optional<LinkLayer> link_layer;
  std::vector<GidSlot> gids;

  std::optional<std::uint64_t>& operator[](Figure figure) {
    return figures[static_cast<std::size_t>(figure)];
  }
  const std::optional<std::uint64_t>& operator[](Figure figure) const {
    return figures[static_cast<std::size_t>(figure)];
  }
  [[nodiscard]] bool forbids(Figure figure) const { return (*this)[figure] == 0U; }

  // The lower of the figure and the device's own: nothing is advertised that would not work.
  template <class T>
  [[nodiscard]] T cap(Figure figure, T own) const {
    const auto wide = static_cast<std::uint64_t>(own);
    return static_cast<T>(std::min(wide, (*this)[figure].value_or(wide)));
  }
};

}  // namespace verbena
