// A profile's values, as a configuration file or a saved ibv_devinfo gives them.
#pragma once

#include <string_view>

#include "core/profile.h"
#include "core/result.h"

namespace verbena {

Result<std::uint64_t> parse_figure(const FigureRule& rule, std::string_view value);
// "ipv4 v2" and the like, or "empty".
Result<GidSlot> parse_gid_slot(std::string_view value);

}  // namespace verbena
