// A descriptor from which the program reads events of one size, each starting with a user handle.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>

namespace verbena::model {

class EventFile {
 public:
  explicit EventFile(std::size_t event_size);
  ~EventFile();
  EventFile(const EventFile&) = delete;
  EventFile& operator=(const EventFile&) = delete;

  // A new descriptor, which the program will close.
  [[nodiscard]] int open_for_program() const;
  [[nodiscard]] bool is_behind(int descriptor) const;

  void post(const void* event) const;
  // Removes a destroyed object's unread events, as the kernel does, and counts them.
  [[nodiscard]] std::uint32_t withdraw(std::uint64_t user_handle) const;

 private:
  std::size_t event_size_;
  int pipe_[2]{};
};

}  // namespace verbena::model
