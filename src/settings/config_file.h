// The options in a TOML file.
#pragma once

#include <string>
#include <vector>

#include "core/config.h"
#include "settings/options.h"

namespace verbena {

// Sets the file's options in `config`, and adds them to `given`. One that is in `given` already
// has been overridden, and is only checked.
Result<void> apply_config_file(const std::string& path, std::vector<const Option*>& given,
                               Config& config);

}  // namespace verbena
