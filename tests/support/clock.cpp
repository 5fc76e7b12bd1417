#include "support/clock.h"

#include "support/endpoint.h"

namespace verbena::test {

void outlast_short_timers() {
  // Not 7, which rxe takes to mean for ever.
  Endpoint caller({.connection = {.timeout = 10, .retry_count = 6}});
  const Endpoint deaf;
  caller.connect(deaf.address());
  if (caller.execute({}) != IBV_WC_RETRY_EXC_ERR) abandon_test("a request did not time out");
}

}  // namespace verbena::test
