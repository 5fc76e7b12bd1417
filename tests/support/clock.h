// Time as the device counts it.
#pragma once

namespace verbena::test {

// Returns once a request on another QP has timed out, after some 30 ms. By then each timer of
// about a millisecond that was running has had many turns, however busy the machine is.
void outlast_short_timers();

}  // namespace verbena::test
