// Broadcom's RoCE adapters, with fixed-size entries.
#pragma once

#include "providers/uverbs/kernel_device.h"

namespace verbena::bnxt_re {

extern const uverbs::Provider kProvider;

}  // namespace verbena::bnxt_re
