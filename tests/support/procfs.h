// What the kernel says about this process.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <set>
#include <string>
#include <string_view>

namespace verbena::test {

std::set<int> open_descriptors();
std::size_t resident_bytes();

// The size of the shared memory that this process has mapped for links to others.
std::size_t link_memory_bytes();

// The Unix sockets and shared-memory files on this machine that are named after the fabric.
std::set<std::string> fabric_names();

// A field of a thread's status file; empty if the thread has ended.
std::string thread_status(pid_t thread, std::string_view field);
bool is_asleep(pid_t thread);

// Finds the threads that start after its construction.
class NewThreads {
 public:
  NewThreads();
  [[nodiscard]] std::set<pid_t> list() const;

 private:
  std::set<pid_t> earlier_;
};

}  // namespace verbena::test
