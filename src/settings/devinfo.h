// A profile from the output of `ibv_devinfo -v`, as people paste it.
#pragma once

#include <string_view>

#include "core/profile.h"

namespace verbena {

// `choice` is DEVICE or DEVICE:PORT. It may be empty if the ports that are up have one profile.
// `path` is for reasons.
Result<Profile> profile_from_devinfo(std::string_view saved, std::string_view path,
                                     std::string_view choice);

}  // namespace verbena
