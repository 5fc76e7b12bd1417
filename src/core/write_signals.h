// A closed pipe or a limit on file size must not end the program with a signal of our making.
#pragma once

#include <sys/types.h>

#include <cstddef>

namespace verbena {

// As write(2), but it then only fails, with EPIPE or EFBIG, and is no cancellation point. A signal
// that was pending already, or that is sent during a write that succeeds, stays the program's.
ssize_t write_without_signal(int descriptor, const void* bytes, std::size_t size);

}  // namespace verbena
