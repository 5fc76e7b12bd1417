// An object needs its slots before the program sees it. They lead to the C entry points, which lie
// above the connection manager, so those hand down the means.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>

#include "core/completion_queue.h"
#include "core/context.h"
#include "core/queue_pair.h"

namespace verbena::cm {

struct SlotFillers {
  ibv_context* (*context)(Context&);
  ibv_cq_ex* (*completion_queue)(CompletionQueue&);
  ibv_qp* (*queue_pair)(QueuePair&);
};

// Set as librdmacm is given its table of calls, and so before any of them.
inline constinit std::atomic<const SlotFillers*> slot_fillers{nullptr};

}  // namespace verbena::cm
