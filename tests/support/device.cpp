#include "support/device.h"

#include <cstdlib>
#include <span>
#include <string_view>

#include "support/wait.h"

namespace verbena::test {
namespace {

class DeviceArray {
 public:
  DeviceArray() : list_(require_object(ibv_get_device_list(&count_), "ibv_get_device_list")) {}
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { ibv_free_device_list(list_); }

  [[nodiscard]] std::span<ibv_device*> devices() const {
    return {list_, static_cast<std::size_t>(count_)};
  }

 private:
  int count_ = 0;
  ibv_device** list_;
};

}  // namespace

std::vector<std::string> device_names() {
  const DeviceArray list;
  std::vector<std::string> names;
  for (ibv_device* device : list.devices()) names.emplace_back(ibv_get_device_name(device));
  return names;
}

Owned<ibv_context> open_device(const char* name) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only main() changes the environment.
  if (name == nullptr) name = std::getenv("TEST_DEVICE");
  const DeviceArray list;
  for (ibv_device* device : list.devices()) {
    if (name == nullptr || std::string_view(name) == ibv_get_device_name(device)) {
      return own(ibv_open_device(device));
    }
  }
  abandon_test("the device to test is not in the list");
}

Device::Device(const char* name) : context_(open_device(name)), pd_(create_pd()) {}

ibv_device_attr Device::limits() const {
  ibv_device_attr attributes{};
  require_success(ibv_query_device(context(), &attributes), "ibv_query_device");
  return attributes;
}

ibv_device_attr_ex Device::extended_limits() const {
  ibv_device_attr_ex attributes{};
  require_success(ibv_query_device_ex(context(), nullptr, &attributes), "ibv_query_device_ex");
  return attributes;
}

ibv_port_attr Device::port() const {
  ibv_port_attr attributes{};
  require_success(ibv_query_port(context(), kPort, &attributes), "ibv_query_port");
  return attributes;
}

bool Device::is_ethernet() const { return port().link_layer == IBV_LINK_LAYER_ETHERNET; }

ibv_gid Device::gid(int index) const {
  ibv_gid value{};
  require_system(ibv_query_gid(context(), kPort, index, &value), "ibv_query_gid");
  return value;
}

ibv_ah_attr Device::path() const {
  if (!is_ethernet()) return {.dlid = port().lid, .port_num = kPort};
  return {
      .grh = {.dgid = gid(1), .sgid_index = 1, .hop_limit = 64}, .is_global = 1, .port_num = kPort};
}

Owned<ibv_pd> Device::create_pd() const { return own(ibv_alloc_pd(context())); }

Owned<ibv_cq> Device::create_cq(int size, ibv_comp_channel* channel) const {
  return own(ibv_create_cq(context(), size, nullptr, channel, 0));
}

Owned<ibv_srq> Device::create_srq(std::uint32_t size, std::uint32_t max_sge) const {
  ibv_srq_init_attr init{.attr = {.max_wr = size, .max_sge = max_sge}};
  return own(ibv_create_srq(pd(), &init));
}

ibv_qp* Device::try_create_qp(ibv_cq* cq, const ibv_qp_cap& capacity, ibv_qp_type type) const {
  ibv_qp_init_attr init{.send_cq = cq, .recv_cq = cq, .cap = capacity, .qp_type = type};
  return ibv_create_qp(pd(), &init);
}

ibv_xrcd* Device::try_open_xrcd(int fd, int flags) const {
  ibv_xrcd_init_attr init{
      .comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, .fd = fd, .oflags = flags};
  return ibv_open_xrcd(context(), &init);
}

Event Device::next_event() const {
  await_readable(context()->async_fd);
  ibv_async_event event{};
  require_system(ibv_get_async_event(context(), &event), "ibv_get_async_event");
  ibv_ack_async_event(&event);
  return {event.event_type, event.element.qp};
}

bool Device::has_event() const { return is_readable(context()->async_fd); }

}  // namespace verbena::test
