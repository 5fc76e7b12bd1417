// What --profile names.
#pragma once

#include <string_view>

#include "core/profile.h"
#include "core/result.h"

namespace verbena {

// Whether load_profile() would take `value` for a path.
bool is_profile_path(std::string_view value);
// A built-in profile by its name, or a saved `ibv_devinfo -v` as PATH[:DEVICE[:PORT]].
Result<Profile> load_profile(std::string_view value);

}  // namespace verbena
