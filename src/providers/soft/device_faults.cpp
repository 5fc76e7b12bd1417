#include "providers/soft/device_faults.h"

#include "providers/soft/engine.h"

namespace verbena::soft {
namespace {

// The two entries have changed places, so this leads either way.
std::uint32_t swap_with_moved(const SoftDevice& device, const fault::PortCondition& port,
                              std::uint32_t index) {
  if (!port.gid_index) return index;
  if (index == *port.gid_index) return device.own_gid_index();
  return index == device.own_gid_index() ? *port.gid_index : index;
}

}  // namespace

ContextFaults::ContextFaults(const Context& context, EventQueue<ibv_async_event>& events)
    : events_(events) {
  fault::rules().enrol(*this, &context, context.device().name);
}

ContextFaults::~ContextFaults() { fault::rules().withdraw(*this); }

void ContextFaults::raise(ibv_event_type type) {
  events_.push({{.port_num = type == IBV_EVENT_DEVICE_FATAL ? 0 : 1}, type}, delivered_);
}

void ContextFaults::port_changed(const fault::PortCondition& before,
                                 const fault::PortCondition& now) {
  if (now.down && !before.down) raise(IBV_EVENT_PORT_ERR);
  if (now.gid_withdrawn != before.gid_withdrawn || now.gid_index != before.gid_index)
    raise(IBV_EVENT_GID_CHANGE);
  if (before.down && !now.down) raise(IBV_EVENT_PORT_ACTIVE);
}

FaultService::~FaultService() { fault::rules().set_alarm(nullptr); }

// The name is taken if a process with our id, in another PID namespace, shares the fabric. That is
// no reason to refuse a QP.
void FaultService::start(std::string_view fabric) {
  (void)control_.open(fabric);
  fault::rules().set_alarm(this);
}

void FaultService::wake_at(Nanoseconds deadline) {
  if (deadline >= wake_) return;
  wake_ = deadline;
  network_.timers().add(deadline, Timers::kFaults);
}

// A QP takes up shortcuts only while no rule is in use, so later links need not be told.
void FaultService::expect_rule() {
  network_.fabric().for_each_link_and_lane([](link::Link& link) { link.forbid_shortcuts(); });
}

void FaultService::on_timer() {
  wake_ = kNoDeadline;
  fault::rules().advance();
  // An engine learns of a failed device when it next has a turn.
  if (fault::rules().has_any_failed())
    network_.queue_pairs().visit_all([](Engine& engine) { engine.transmit(); });
}

fault::DeviceFacts facts_for_faults(const SoftDevice& device) {
  return {device.name, true,
          static_cast<std::uint32_t>(device.is_roce() ? device.gids().size() : 0)};
}

void show_port_faults(const Device& device, ibv_port_attr& attr) {
  if (!fault::rules().port_of(device.name).down) return;
  constexpr std::uint8_t kPolling = 2;
  constexpr std::uint8_t kDisabled = 3;
  attr.state = IBV_PORT_DOWN;
  attr.phys_state = attr.link_layer == IBV_LINK_LAYER_ETHERNET ? kDisabled : kPolling;
}

Result<ibv_gid_entry> current_gid(const SoftDevice& device, std::uint32_t index) {
  const fault::PortCondition port = fault::rules().port_of(device.name);
  if (!port.gid_index && !port.gid_withdrawn) return device.gid(index);
  const std::uint32_t first_index = swap_with_moved(device, port, index);
  Result<ibv_gid_entry> entry = device.gid(first_index);
  if (!entry || (port.gid_withdrawn && first_index == device.own_gid_index())) {
    return fail(ENODATA, "GID {} is empty, and a fault rule has {} the machine's address", index,
                port.gid_withdrawn ? "withdrawn" : "moved");
  }
  entry->gid_index = index;
  return entry;
}

std::uint8_t current_gid_index(const SoftDevice& device, std::uint8_t first_index) {
  return static_cast<std::uint8_t>(
      swap_with_moved(device, fault::rules().port_of(device.name), first_index));
}

}  // namespace verbena::soft
