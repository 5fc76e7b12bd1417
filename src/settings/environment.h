// A process's settings, from its variables and from the file that they name.
#pragma once

#include "core/config.h"
#include "core/result.h"

namespace verbena {

// Reads the VERBENA_* variables. A bad value or an unknown name is refused with EINVAL.
Result<Config> config_from_environment();

// Fixes process_config() for good, from the environment, at the first call that succeeds.
Result<void> load_process_config();

}  // namespace verbena
