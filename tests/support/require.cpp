#include "support/require.h"

#include <infiniband/verbenadv.h>

#include <cerrno>
#include <stdexcept>
#include <string>
#include <system_error>

namespace verbena::test {

void abandon_test(std::string_view why) { throw std::runtime_error(std::string(why)); }

void require_success(int code, std::string_view verb) {
  if (code == 0) return;
  throw std::system_error(code, std::generic_category(),
                          std::string(verb) + " [" + verbenadv_last_error() + "]");
}

int require_system(long result, std::string_view call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), std::string(call));
  return static_cast<int>(result);
}

void abandon_for_errno(std::string_view verb) {
  require_success(errno, verb);
  abandon_test(std::string(verb) + " failed without setting errno");
}

}  // namespace verbena::test
