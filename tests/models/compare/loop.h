// Two QPs of a modelled adapter that talk to each other, on whichever libibverbs is loaded.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace verbena::model {

// Throws unless a verb returned 0, or an object.
void must(int code, const char* verb);
template <class T>
T* must(T* object, const char* verb) {
  must(object != nullptr ? 0 : (errno != 0 ? errno : -1), verb);
  return object;
}

// The file that ibv_open_device comes from, so that a caller can tell which library it measured.
std::string loaded_library();

struct LoopOptions {
  ibv_qp_type type = IBV_QPT_RC;
  ibv_qp_cap capacities{};
  std::uint64_t send_ops = 0;  // If any, the QPs have the work-request API.
  bool signals_all = false;
  bool shares_cq = true;  // Between one QP's sends and its receives.
};

class Loop {
 public:
  static constexpr std::size_t kBytes = 64 * 1024;
  static constexpr std::uint32_t kQkey = 0x1357'2468;
  static constexpr std::uint32_t kFirstPsn = 0xff'ff00;  // So that PSNs wrap soon.
  static constexpr std::uint32_t kMtu = 1024;
  static constexpr unsigned kAllAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                         IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

  // Opens the device and registers the memory. Its address is the same in every run, since queue
  // entries hold it.
  Loop();
  ~Loop();
  Loop(const Loop&) = delete;
  Loop& operator=(const Loop&) = delete;

  void create_qps(const LoopOptions& options);
  // Takes both from RESET to RTS.
  void connect();
  void move_to(int side, ibv_qp_state state);

  [[nodiscard]] std::uint64_t address(std::size_t offset) const {
    return reinterpret_cast<std::uintptr_t>(&memory[offset]);
  }
  [[nodiscard]] ibv_sge piece(std::size_t offset, std::size_t length) const {
    return {address(offset), static_cast<std::uint32_t>(length), region->lkey};
  }

  ibv_context* context = nullptr;
  ibv_device_attr limits{};
  ibv_pd* pd = nullptr;
  std::span<std::uint8_t> memory;
  ibv_mr* region = nullptr;
  ibv_comp_channel* channel = nullptr;
  ibv_ah* ah = nullptr;  // For UD.
  std::array<ibv_qp*, 2> qps{};
  ibv_qp_cap granted{};

 private:
  void connect_by_modify(int side);
};

}  // namespace verbena::model
