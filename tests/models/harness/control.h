// What a test program can ask of the model that is loaded into it.
//
// A model is a shared library, preloaded or linked, that stands in for the kernel and one adapter.
// Loading it builds a sysfs tree and points SYSFS_PATH at it. It reads two variables:
//   MODEL_CHIP       which of the adapter's chips to be; each model has a default
//   MODEL_DOORBELLS  "plain" (the default) or "trapped", which sees every store, in order. It
//                    takes SIGSEGV and SIGTRAP, so it needs x86-64 and no sanitizer.
#pragma once

#include <dlfcn.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

namespace verbena::model {

class Control {
 public:
  virtual ~Control() = default;

  // Lets the adapter do all that it can. It has no thread, so that every run is repeatable.
  virtual void run() = 0;
  // Pairs two QPs and makes them ready, on an adapter where only a connection manager can.
  virtual void connect(std::uint32_t qp_number, std::uint32_t peer_number) = 0;
  // Makes the adapter misbehave or change its ways. Each model lists the names that it knows.
  virtual void inject(std::string_view what, std::uint32_t value) = 0;

  // Recording is off at first.
  virtual void set_recording(bool on) = 0;
  // The entries and doorbells since the last call, a line each: "KIND QUEUE: HEX".
  virtual std::string take_trace() = 0;
};

inline Control& control() {
  static auto* const entry = reinterpret_cast<Control* (*)()>(dlsym(RTLD_DEFAULT, "model_control"));
  if (entry == nullptr) throw std::runtime_error("no adapter model is loaded: set LD_PRELOAD");
  return *entry();
}

}  // namespace verbena::model
