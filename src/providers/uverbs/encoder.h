// One command in the kernel's three forms: legacy write, extended write, and INVOKE_WRITE ioctl.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

#include "providers/uverbs/commands.h"

namespace verbena::uverbs {

inline constexpr std::size_t kMaxCoreSize = 384;
inline constexpr std::size_t kMaxPayloadSize = 256;

template <class T>
concept Encodable = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && sizeof(T) % 4 == 0;

// What a driver adds to a command: the structures of its <rdma/*-abi.h>. What the kernel does not
// fill of a response reads as zeros.
struct Payload {
  std::span<const std::byte> request;
  std::span<std::byte> response;
};

template <Encodable Request>
Payload sending(const Request& request) {
  static_assert(sizeof request <= kMaxPayloadSize);
  return {.request = std::as_bytes(std::span(&request, 1))};
}

template <Encodable Response>
Payload receiving(Response& response) {
  static_assert(sizeof response <= kMaxPayloadSize);
  return {.response = std::as_writable_bytes(std::span(&response, 1))};
}

template <Encodable Request, Encodable Response>
Payload exchanging(const Request& request, Response& response) {
  return {sending(request).request, receiving(response).response};
}

// Holds the addresses of its own buffers, so it stays where it was made.
class Message {
 public:
  template <Encodable Request, class Response>
  Message(Command<Request, Response> command, const Request& request, Payload payload)
      : Message(command.code, std::as_bytes(std::span(&request, 1)),
                std::is_same_v<Response, NoResponse> ? 0 : sizeof(Response), payload) {
    static_assert(sizeof(Request) <= kMaxCoreSize && sizeof(Response) <= kMaxCoreSize);
  }
  Message(const Message&) = delete;
  Message& operator=(const Message&) = delete;

  // The bytes to write() to the node.
  std::span<std::byte> for_write();
  // The argument of RDMA_VERBS_IOCTL.
  std::span<std::byte> for_ioctl(std::uint32_t driver_id);
  // Copies the kernel's answer to `response` and to the payload.
  void deliver(void* response) const;

 private:
  static constexpr std::size_t kHeaderRoom = 24;

  Message(std::uint32_t code, std::span<const std::byte> request, std::size_t response_size,
          Payload payload);
  [[nodiscard]] bool is_extended() const { return (code_ & kExtended) != 0; }

  std::uint32_t code_;
  std::size_t request_size_;
  std::size_t response_size_;
  Payload payload_;
  // The core's part and then the driver's. The request leaves room in front for a header.
  alignas(8) std::array<std::byte, kHeaderRoom + kMaxCoreSize + kMaxPayloadSize + 8> request_;
  alignas(8) std::array<std::byte, kMaxCoreSize + kMaxPayloadSize + 8> response_;
  alignas(8) std::array<std::byte, 24 + 5 * 16> ioctl_;  // A header and five attributes.
};

}  // namespace verbena::uverbs
