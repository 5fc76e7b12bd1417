// rxe, the kernel's software RoCE.
#pragma once

#include "providers/uverbs/kernel_device.h"

namespace verbena::rxe {

extern const uverbs::Provider kProvider;

}  // namespace verbena::rxe
