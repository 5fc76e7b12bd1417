#include "core/result.h"

namespace verbena {

Failure make_failure(int code, fmt::string_view format, fmt::format_args arguments) {
  return Failure(Error{code, format_text(format, arguments), format.data()});
}

Failure fail_errno(const char* action) {
  const int code = errno;
  const char* fix = code == EMFILE ? "; raise the limit with ulimit -n" : "";
  return Failure(Error{code, text("cannot {}: {}{}", action, errno_text(code), fix), action});
}

}  // namespace verbena
