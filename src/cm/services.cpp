#include "cm/services.h"

#include <fcntl.h>
#include <pthread.h>

#include "cm/slot_fillers.h"
#include "cm/soft/manager.h"
#include "providers/devices.h"
#include "providers/soft/soft_device.h"

namespace verbena::cm {
namespace {

// No lock of ours is held across a fork, so the child may find any of them taken for ever.
constinit std::atomic<Services*> current_services{nullptr};
[[gnu::used]] constinit Services* inherited_services = nullptr;
constinit std::atomic<OpenDevice*> newest_open_device{nullptr};

OpenDevice* find_open_device(auto matches) {
  OpenDevice* each = newest_open_device.load();
  while (each != nullptr && !matches(each->context)) each = each->earlier;
  return each;
}

}  // namespace

bool is_shared_context(const Context& context) {
  return find_open_device([&](const Context& each) { return &each == &context; }) != nullptr;
}

Result<Services*> Services::get() {
  Services* services = current_services.load();
  if (services != nullptr) return services;
  auto devices = all_devices();
  if (!devices) return pass_on(devices);
  if (devices->empty()) return fail(ENODEV, "there is no device; see --devices");
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_atfork(nullptr, nullptr, leave_to_parent); });

  auto made = std::make_unique<Services>();
  for (const std::unique_ptr<Device>& device : *devices) {
    auto* soft_device = dynamic_cast<soft::SoftDevice*>(device.get());
    if (made->soft_device_ == nullptr) made->soft_device_ = soft_device;
    made->has_kernel_devices_ |= soft_device == nullptr;
  }
  if (current_services.compare_exchange_strong(services, made.get())) services = made.release();
  return services;
}

void Services::leave_to_parent() {
  Services* parents = current_services.exchange(nullptr);
  if (parents == nullptr) return;
  parents->is_parents_ = true;
  parents->earlier_ = std::exchange(inherited_services, parents);
}

Result<OpenDevice*> Services::open(Device& device) {
  const auto is_its = [&](const Context& context) { return &context.device() == &device; };
  if (OpenDevice* found = find_open_device(is_its)) return found;
  const std::scoped_lock locked(mutex_);
  if (OpenDevice* found = find_open_device(is_its)) return found;
  Result<Context*> context = Context::open(device);
  if (!context) return pass_on(context);
  slot_fillers.load()->context(**context);
  newest_open_device = new OpenDevice{**context, newest_open_device.load()};
  return newest_open_device.load();
}

Result<OpenDevice*> Services::attach(Device& device) {
  Result<OpenDevice*> opened = open(device);
  if (!opened) return opened;
  OpenDevice& shared = **opened;
  const std::scoped_lock locked(mutex_);
  if (shared.domain == nullptr) {
    Result<ProtectionDomain*> domain = create_protection_domain(shared.context);
    if (!domain) return pass_on(domain);
    shared.domain = *domain;
  }
  ++shared.ids;
  return opened;
}

void Services::detach(OpenDevice& device) {
  const std::scoped_lock locked(mutex_);
  if (--device.ids != 0) return;
  const auto destroy_if_idle = [&](auto*& domain) {
    if (domain != nullptr && !domain->in_use() && device.context.destroy(*domain)) domain = nullptr;
  };
  destroy_if_idle(device.domain);
  destroy_if_idle(device.xrc_domain);
}

Result<std::vector<ibv_context*>> Services::open_all() {
  return all_devices().map([&](std::span<const std::unique_ptr<Device>> devices) {
    std::vector<ibv_context*> contexts;
    for (const std::unique_ptr<Device>& device : devices) {
      if (Result<OpenDevice*> opened = open(*device)) {
        contexts.push_back(&(*opened)->context.context);
      } else {
        explain(device->subject(), opened.error());
      }
    }
    return contexts;
  });
}

Result<XrcDomain*> Services::xrc_domain(OpenDevice& device) {
  const std::scoped_lock locked(mutex_);
  if (device.xrc_domain != nullptr) return device.xrc_domain;
  return open_xrc_domain(device.context,
                         {.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
                          .fd = -1,
                          .oflags = O_CREAT})
      .map([&](XrcDomain* opened) { return device.xrc_domain = opened; });
}

Result<SoftManager*> Services::soft_manager() {
  if (SoftManager* running = soft_manager_.load()) return running;
  const std::scoped_lock locked(mutex_);
  if (soft_manager_.load() == nullptr) {
    Result<SoftManager*> started = SoftManager::start(*soft_device_);
    if (!started) return started;
    soft_manager_ = *started;
  }
  return soft_manager_.load();
}

}  // namespace verbena::cm
