// Chelsio's T5 and T6 iWARP adapters.
#pragma once

#include "providers/uverbs/kernel_device.h"

namespace verbena::cxgb4 {

extern const uverbs::Provider kProvider;

}  // namespace verbena::cxgb4
