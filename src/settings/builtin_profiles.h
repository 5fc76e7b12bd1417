// The adapters that --profile knows by name.
#pragma once

#include <string_view>

#include "core/profile.h"

namespace verbena {

Result<Profile> builtin_profile(std::string_view name);

}  // namespace verbena
