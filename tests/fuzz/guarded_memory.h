// An open device with regions of each kind, and guard bytes round each. It knows which bytes a peer
// may change and which it may see.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace verbena::fuzz {

enum class Region : std::uint8_t {
  kOpen,      // To every remote operation.
  kReadOnly,  // For peers. Sends come from here too.
  kWindowed,  // With no remote right but through a window on its middle.
  kLocal,     // With no remote right. Receives, reads and atomics borrow slices of it.
  kForeign,   // With every right, in another protection domain.
};
inline constexpr std::size_t kRegionCount = 5;

class GuardedMemory {
 public:
  GuardedMemory();
  ~GuardedMemory();
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;

  [[nodiscard]] ibv_context* context() const { return context_; }
  [[nodiscard]] ibv_pd* pd() const { return pd_; }
  [[nodiscard]] ibv_mr* region(Region kind) const {
    return regions_.at(static_cast<std::size_t>(kind));
  }
  [[nodiscard]] ibv_sge whole(Region kind) const;
  [[nodiscard]] ibv_sge window() const;

  // A slice that the device may write until it is given back. It is cut short if room runs out.
  ibv_sge lend(std::uint32_t size);
  void take_back(const ibv_sge& slice);
  // Checks that nothing else has changed, and starts afresh. No slice may be out.
  void check_and_restore();

  // For a payload that the device has sent. What peers write must have its top bit clear.
  static void check_no_secret_in(std::span<const std::byte> payload);

 private:
  void fill();
  void set_guards_poisoned(bool poisoned);
  [[nodiscard]] std::size_t offset_of(const ibv_sge& range) const;

  std::vector<std::byte> bytes_;
  std::vector<std::byte> expected_;
  std::uint32_t lent_ = 0;
  ibv_context* context_ = nullptr;
  ibv_pd* pd_ = nullptr;
  ibv_pd* foreign_pd_ = nullptr;
  std::array<ibv_mr*, kRegionCount> regions_{};
};

// One that lasts as long as the process.
GuardedMemory& lasting_memory();

}  // namespace verbena::fuzz
