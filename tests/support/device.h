// An open device with a protection domain.
#pragma once

#include <fcntl.h>
#include <infiniband/verbs.h>

#include <cstdint>
#include <string>
#include <vector>

#include "support/owned.h"

namespace verbena::test {

inline constexpr std::uint8_t kPort = 1;

std::vector<std::string> device_names();

// With no name, opens the device that TEST_DEVICE names, or else the first.
Owned<ibv_context> open_device(const char* name = nullptr);

// An asynchronous event, already acknowledged.
struct Event {
  ibv_event_type type;
  const void* object;
  bool operator==(const Event&) const = default;
};

class Device {
 public:
  explicit Device(const char* name = nullptr);

  [[nodiscard]] ibv_context* context() const { return context_.get(); }
  [[nodiscard]] ibv_pd* pd() const { return pd_.get(); }

  [[nodiscard]] ibv_device_attr limits() const;
  [[nodiscard]] ibv_device_attr_ex extended_limits() const;
  [[nodiscard]] ibv_port_attr port() const;
  [[nodiscard]] bool is_ethernet() const;
  [[nodiscard]] ibv_gid gid(int index) const;
  // How others reach this device: by GID 1 on Ethernet, and by LID on InfiniBand.
  [[nodiscard]] ibv_ah_attr path() const;

  [[nodiscard]] Owned<ibv_pd> create_pd() const;
  [[nodiscard]] Owned<ibv_cq> create_cq(int size, ibv_comp_channel* channel = nullptr) const;
  [[nodiscard]] Owned<ibv_srq> create_srq(std::uint32_t size, std::uint32_t max_sge = 1) const;
  // These two return what the verb returned, for own() or refusal().
  [[nodiscard]] ibv_qp* try_create_qp(ibv_cq* cq, const ibv_qp_cap& capacity,
                                      ibv_qp_type type = IBV_QPT_RC) const;
  [[nodiscard]] ibv_xrcd* try_open_xrcd(int fd = -1, int flags = O_CREAT) const;

  [[nodiscard]] Event next_event() const;
  [[nodiscard]] bool has_event() const;

 private:
  Owned<ibv_context> context_;
  Owned<ibv_pd> pd_;
};

}  // namespace verbena::test
