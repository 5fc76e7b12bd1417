#include "providers/uverbs/encoder.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>

#include <algorithm>
#include <cstring>

namespace verbena::uverbs {
namespace {

std::uint16_t words(std::size_t bytes, std::size_t word) {
  return static_cast<std::uint16_t>((bytes + word - 1) / word);
}

std::uint64_t address_of(const std::byte* bytes) { return reinterpret_cast<std::uintptr_t>(bytes); }

template <class T>
void put(std::byte* place, const T& value) {
  std::memcpy(place, &value, sizeof value);
}

}  // namespace

Message::Message(std::uint32_t code, std::span<const std::byte> request, std::size_t response_size,
                 Payload payload)
    : code_(code), request_size_(request.size()), response_size_(response_size), payload_(payload) {
  std::byte* end = std::ranges::copy(request, &request_[kHeaderRoom]).out;
  end = std::ranges::copy(payload.request, end).out;
  put(end, std::uint32_t{0});  // Fills up an extended command's last word.
  std::memset(response_.data(), 0, response_size + payload.response.size());
  if (!is_extended() && response_size != 0) {
    put(&request_[kHeaderRoom], address_of(response_.data()));
  }
}

std::span<std::byte> Message::for_write() {
  std::byte* body = &request_[kHeaderRoom];
  if (!is_extended()) {
    std::byte* start = body - sizeof(ib_uverbs_cmd_hdr);
    const std::size_t size = sizeof(ib_uverbs_cmd_hdr) + request_size_ + payload_.request.size();
    put(start, ib_uverbs_cmd_hdr{code_, words(size, 4),
                                 words(response_size_ + payload_.response.size(), 4)});
    return {start, size};
  }
  const ib_uverbs_cmd_hdr header{code_, words(request_size_, 8), words(response_size_, 8)};
  ib_uverbs_ex_cmd_hdr extension{.provider_in_words = words(payload_.request.size(), 8),
                                 .provider_out_words = words(payload_.response.size(), 8)};
  if (header.out_words != 0) extension.response = address_of(response_.data());
  static_assert(sizeof header + sizeof extension == kHeaderRoom);
  put(request_.data(), header);
  put(request_.data() + sizeof header, extension);
  return {request_.data(),
          kHeaderRoom + (std::size_t{header.in_words} + extension.provider_in_words) * 8};
}

std::span<std::byte> Message::for_ioctl(std::uint32_t driver_id) {
  std::uint16_t length = sizeof(ib_uverbs_ioctl_hdr);
  std::uint16_t count = 0;
  const auto add = [&](std::uint16_t id, std::size_t size, std::uint64_t data) {
    if (size == 0) return;
    ib_uverbs_attr attribute{
        .attr_id = id, .len = static_cast<std::uint16_t>(size), .flags = UVERBS_ATTR_F_MANDATORY};
    attribute.data = data;
    put(&ioctl_[length], attribute);
    length += sizeof attribute;
    ++count;
  };
  // An input that fits in the attribute travels there, in place of its address.
  const auto add_input = [&](std::uint16_t id, const std::byte* bytes, std::size_t size) {
    std::uint64_t data = 0;
    if (size <= sizeof data) std::memcpy(&data, bytes, size);
    add(id, size, size <= sizeof data ? data : address_of(bytes));
  };
  add(UVERBS_ATTR_WRITE_CMD, sizeof(std::uint64_t), code_);
  add_input(UVERBS_ATTR_CORE_IN, &request_[kHeaderRoom], request_size_);
  add(UVERBS_ATTR_CORE_OUT, response_size_, address_of(response_.data()));
  add_input(UVERBS_ATTR_UHW_IN, &request_[kHeaderRoom + request_size_], payload_.request.size());
  add(UVERBS_ATTR_UHW_OUT, payload_.response.size(), address_of(&response_[response_size_]));
  put(ioctl_.data(), ib_uverbs_ioctl_hdr{.length = length,
                                         .object_id = UVERBS_OBJECT_DEVICE,
                                         .method_id = UVERBS_METHOD_INVOKE_WRITE,
                                         .num_attrs = count,
                                         .driver_id = driver_id});
  return {ioctl_.data(), length};
}

void Message::deliver(void* response) const {
  std::copy_n(response_.data(), response_size_, static_cast<std::byte*>(response));
  std::copy_n(&response_[response_size_], payload_.response.size(), payload_.response.data());
}

}  // namespace verbena::uverbs
