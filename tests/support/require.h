// For steps that only set a test up: a failure throws, which ends the test with the message.
#pragma once

#include <string_view>

namespace verbena::test {

[[noreturn]] void abandon_test(std::string_view why);

// For a verb that returns an errno value.
void require_success(int code, std::string_view verb);

// For a system call that returns a negative value and sets errno.
int require_system(long result, std::string_view call);

[[noreturn]] void abandon_for_errno(std::string_view verb);

// For a verb that returns null and sets errno.
template <class T>
T* require_object(T* object, std::string_view verb) {
  if (object == nullptr) abandon_for_errno(verb);
  return object;
}

}  // namespace verbena::test
