// An open /dev/infiniband/uverbsN.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/descriptor.h"
#include "providers/uverbs/encoder.h"

namespace verbena::uverbs {

class Node {
 public:
  // Uses the ioctl if the kernel answers it for this driver, and else write().
  static Result<Node> open(const char* path, std::uint32_t driver_id);

  [[nodiscard]] int descriptor() const { return descriptor_.get(); }
  [[nodiscard]] bool uses_ioctl() const { return uses_ioctl_; }

  // The encoder fills in a legacy request's `response` field.
  template <class Request, class Response>
  Result<void> call(Command<Request, Response> command,
                    const std::type_identity_t<Request>& request, Response& response,
                    Payload payload = {}) const {
    Message message(command, request, payload);
    return send(message, command.name, &response);
  }
  template <class Request>
  Result<void> call(Command<Request> command, const std::type_identity_t<Request>& request,
                    Payload payload = {}) const {
    Message message(command, request, payload);
    return send(message, command.name, nullptr);
  }

  // Maps what the driver offers at an offset that one of its responses gave.
  Result<Mapping> map(std::uint64_t offset, std::size_t size, int protection) const;

 private:
  Result<void> send(Message& message, const char* name, void* response) const;

  Descriptor descriptor_;
  std::uint32_t driver_id_ = 0;
  bool uses_ioctl_ = false;
};

// The kernel or the driver lacks the extended command, so the legacy one is worth a try.
inline bool is_unknown_command(const Result<void>& result) {
  return !result && (result.error().code == EOPNOTSUPP || result.error().code == ENOSYS);
}

}  // namespace verbena::uverbs
