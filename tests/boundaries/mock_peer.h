// A process's part in this run's own fabric, played by hand: for other users and other builds.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "support/process.h"

namespace verbena::test {

// The slot that mocks take, before any real process has joined.
inline constexpr std::uint32_t kMockSlot = 7;

// The abstract names of one user's fabric.
class FabricNames {
 public:
  explicit FabricNames(uid_t user = geteuid());

  [[nodiscard]] Descriptor hold_slot(std::uint32_t slot) const;
  [[nodiscard]] Descriptor connect_to_slot(std::uint32_t slot) const;
  // A datagram socket with that name.
  [[nodiscard]] Descriptor hold(const std::string& name) const;
  // Returns the socket to which any answer comes.
  [[nodiscard]] Descriptor ask_about_faults(pid_t process, std::string_view request) const;

 private:
  std::string prefix_;
};

Descriptor accept_link(const Descriptor& listener);

// All but the version is as this build sends it.
void greet(const Descriptor& link, std::uint32_t version);

struct HeardGreeting {
  std::uint32_t version;
  bool has_descriptors;
};
// Empty if the other end hangs up without a word.
std::optional<HeardGreeting> await_greeting(const Descriptor& link);

// Where a QP of the process in kMockSlot would be.
Address mock_address(const Device& device);

// A body that sends the number of a QP, and then serves one passive_target().
void serve_after_visitors(const Channel& test);
// Whether such a process still takes a write. This ends it.
testing::AssertionResult still_serves(Process& process);

}  // namespace verbena::test
