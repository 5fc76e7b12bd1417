#include "providers/uverbs/handle.h"

#include "providers/uverbs/kernel_context.h"

namespace verbena::uverbs {
namespace {

// The response counts the events that were read, which the event router makes unnecessary.
template <class Request, class Response>
Result<void> destroy_queue(const Node& node, Command<Request, Response> command,
                           std::uint32_t number) {
  Response ignored{};
  return node.call(command, {0, number}, ignored);
}

Result<void> destroy_in_kernel(const Node& node, Kind kind, std::uint32_t number) {
  switch (kind) {
    case Kind::kProtectionDomain:
      return node.call(kDeallocPd, {number});
    case Kind::kMemoryRegion:
      return node.call(kDeregMr, {number});
    case Kind::kMemoryWindow:
      return node.call(kDeallocMw, {number});
    case Kind::kAddressHandle:
      return node.call(kDestroyAh, {number});
    case Kind::kCompletionQueue:
      return destroy_queue(node, kDestroyCq, number);
    case Kind::kSharedReceiveQueue:
      return destroy_queue(node, kDestroySrq, number);
    case Kind::kQueuePair:
      return destroy_queue(node, kDestroyQp, number);
    default:
      return fail(EINVAL, "the kernel has no such kind of object");
  }
}

}  // namespace

Handle::Handle(KernelContext& context, Kind kind, std::uint32_t number, std::uint64_t token)
    : context_(&context),
      kind_(kind),
      number_(number),
      generation_(context.generation()),
      token_(token) {}

Handle::~Handle() {
  try {
    (void)destroy();
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): only the reason was lost.
  }
  // What the kernel would not destroy goes when the context closes.
  if (context_ != nullptr) context_->events().remove(token_);
}

bool Handle::is_inherited() const {
  return context_ != nullptr && context_->generation() != generation_;
}

Result<void> Handle::check_ours() const {
  if (!is_inherited()) return {};
  return refuse_inherited();
}

void Handle::route_events_to(Object& object) const {
  if (token_ != 0) context_->events().add(token_, object);
}

Result<void> Handle::destroy() {
  if (context_ == nullptr) return {};
  if (!is_inherited()) {
    Result<void> destroyed = destroy_in_kernel(context_->node(), kind_, number_);
    // EIO: the device was removed, and took its objects along.
    if (!destroyed && destroyed.error().code != EIO) return destroyed;
  }
  std::exchange(context_, nullptr)->events().remove(token_);
  return {};
}

}  // namespace verbena::uverbs
