#include "abi/boundary.h"

#include <cxxabi.h>

#include <new>

namespace verbena {

// The runtime has no object for a forced unwind, so the handler's reference is null.
__attribute__((no_sanitize("null"))) Mishap classify_exception() {
  try {
    throw;
  } catch (const __cxxabiv1::__forced_unwind&) {
    throw;
  } catch (const std::bad_alloc&) {
    return {ENOMEM, "out of memory"};
  } catch (...) {
    return {EIO, "unexpected exception: this is a bug in Verbena"};
  }
}

int report_exception(const char* verb) {
  const Mishap mishap = classify_exception();
  const Unobserved unobserved;
  return report(verb, mishap.code, mishap.reason);
}

}  // namespace verbena
