// What fault rules do to a software device as a whole: its port, its GID and its life.
#pragma once

#include <infiniband/verbs.h>

#include "core/device.h"
#include "fault/control_server.h"
#include "fault/rule_set.h"
#include "providers/soft/event_queue.h"

namespace verbena::soft {

class Network;
class SoftDevice;

// Turns what befalls the device into one context's asynchronous events.
class ContextFaults final : public fault::Victim {
 public:
  ContextFaults(const Context& context, EventQueue<ibv_async_event>& events);
  ~ContextFaults();
  ContextFaults(const ContextFaults&) = delete;
  ContextFaults& operator=(const ContextFaults&) = delete;

 private:
  void port_changed(const fault::PortCondition& before, const fault::PortCondition& now) override;
  void fail_for_good() override { raise(IBV_EVENT_DEVICE_FATAL); }
  void raise(ibv_event_type type);

  EventQueue<ibv_async_event>& events_;
  EventCount delivered_;  // Nothing waits for these to be acknowledged.
};

// Lends the network's thread to the rules: for their clock, and for `verbena fault`.
class FaultService final : public fault::Alarm {
 public:
  explicit FaultService(Network& network) : network_(network) {}
  ~FaultService();
  FaultService(const FaultService&) = delete;
  FaultService& operator=(const FaultService&) = delete;

  void start(std::string_view fabric);
  fault::ControlServer& control() { return control_; }
  void on_timer();

 private:
  void wake_at(Nanoseconds deadline) override;
  void expect_rule() override;

  Network& network_;
  fault::ControlServer control_;
  std::atomic<Nanoseconds> wake_{kNoDeadline};
};

fault::DeviceFacts facts_for_faults(const SoftDevice& device);
void show_port_faults(const Device& device, ibv_port_attr& attr);
// SoftDevice has the GID table as it began. These two give it as programs see it now, after any
// port-down that has withdrawn the machine's address or moved it.
Result<ibv_gid_entry> current_gid(const SoftDevice& device, std::uint32_t index);
std::uint8_t current_gid_index(const SoftDevice& device, std::uint8_t first_index);

}  // namespace verbena::soft
