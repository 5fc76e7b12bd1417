// XRC domains, which processes share by naming one file.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>

namespace verbena::soft {

// The same in every process that has the domain open, and never 0.
std::uint64_t xrc_domain_id(ibv_xrcd* xrcd);

}  // namespace verbena::soft
