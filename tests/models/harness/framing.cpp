// The two headers of a written command, checked as ib_uverbs_write() checks them.
#include <cstddef>

#include "harness/kernel.h"

namespace verbena::model {

struct Kernel::Method {
  std::uint32_t command;
  void (Kernel::*handler)(const Call&);
  std::size_t request_size;  // For an extended command, the least that is accepted.
  std::size_t response_size;
};

const Kernel::Method& Kernel::method_for(std::uint32_t command) {
  constexpr std::uint32_t kExtended = IB_USER_VERBS_CMD_FLAG_EXTENDED;
  static constexpr Method kMethods[] = {
      {IB_USER_VERBS_CMD_GET_CONTEXT, &Kernel::get_context, 8, 8},
      {IB_USER_VERBS_CMD_QUERY_DEVICE, &Kernel::query_device, 8, 176},
      {IB_USER_VERBS_CMD_QUERY_PORT, &Kernel::query_port, 16, 40},
      {IB_USER_VERBS_CMD_ALLOC_PD, &Kernel::alloc_pd, 8, 4},
      {IB_USER_VERBS_CMD_DEALLOC_PD, &Kernel::dealloc_pd, 4, 0},
      {IB_USER_VERBS_CMD_REG_MR, &Kernel::reg_mr, 40, 12},
      {IB_USER_VERBS_CMD_DEREG_MR, &Kernel::dereg_mr, 4, 0},
      {IB_USER_VERBS_CMD_CREATE_AH, &Kernel::create_ah, 56, 4},
      {IB_USER_VERBS_CMD_DESTROY_AH, &Kernel::destroy_ah, 4, 0},
      {IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, &Kernel::create_channel, 8, 4},
      {IB_USER_VERBS_CMD_CREATE_CQ, &Kernel::create_cq, 32, 8},
      {IB_USER_VERBS_CMD_DESTROY_CQ, &Kernel::destroy_cq, 16, 8},
      {IB_USER_VERBS_CMD_CREATE_QP, &Kernel::create_qp, 56, 32},
      {IB_USER_VERBS_CMD_QUERY_QP, &Kernel::query_qp, 16, 128},
      {IB_USER_VERBS_CMD_MODIFY_QP, &Kernel::modify_qp, 112, 0},
      {IB_USER_VERBS_CMD_DESTROY_QP, &Kernel::destroy_qp, 16, 4},
      {kExtended | IB_USER_VERBS_EX_CMD_QUERY_DEVICE, &Kernel::query_device, 8, 184},
      {kExtended | IB_USER_VERBS_EX_CMD_CREATE_CQ, &Kernel::create_cq, 32, 16},
      {kExtended | IB_USER_VERBS_EX_CMD_CREATE_QP, &Kernel::create_qp, 52, 40},
      {kExtended | IB_USER_VERBS_EX_CMD_MODIFY_QP, &Kernel::modify_qp, 112, 8},
  };
  if (command & ~(kExtended | IB_USER_VERBS_CMD_COMMAND_MASK)) throw Refusal{EINVAL};
  const auto* found = std::ranges::find(kMethods, command, &Method::command);
  if (found == std::end(kMethods)) throw Refusal{EOPNOTSUPP};
  return *found;
}

namespace {

std::span<std::byte> zeroed_response(std::uint64_t address, std::size_t size) {
  if (size == 0) return {};
  if (address == 0) throw Refusal{EFAULT};
  const std::span response(reinterpret_cast<std::byte*>(address), size);
  std::ranges::fill(response, std::byte{0});
  return response;
}

Call unframe_legacy(int file, const ib_uverbs_cmd_hdr& header, std::span<const std::byte> body,
                    std::size_t request_size, std::size_t response_size) {
  if (header.in_words * std::size_t{4} != sizeof header + body.size()) throw Refusal{EINVAL};
  const std::size_t room = header.out_words * std::size_t{4};
  if (body.size() < request_size || room < response_size) throw Refusal{ENOSPC};
  const auto response =
      zeroed_response(DriverData{body}.request<std::uint64_t>(), response_size == 0 ? 0 : room);
  return {file,
          false,
          {body.first(request_size), response.first(response_size)},
          {body.subspan(request_size), response.subspan(response_size)}};
}

Call unframe_extended(int file, const ib_uverbs_cmd_hdr& header, std::span<const std::byte> body,
                      std::size_t request_size, std::size_t response_size) {
  if (body.size() < sizeof(ib_uverbs_ex_cmd_hdr)) throw Refusal{EINVAL};
  const auto extension = DriverData{body}.request<ib_uverbs_ex_cmd_hdr>();
  body = body.subspan(sizeof extension);
  const std::size_t core_in = header.in_words * std::size_t{8};
  const std::size_t core_out = header.out_words * std::size_t{8};
  const std::size_t room = core_out + extension.provider_out_words * std::size_t{8};

  if (core_in + extension.provider_in_words * std::size_t{8} != body.size()) throw Refusal{EINVAL};
  if (core_in < request_size) throw Refusal{ENOSPC};
  if (extension.cmd_hdr_reserved != 0) throw Refusal{EINVAL};
  if ((extension.response == 0) != (room == 0)) throw Refusal{EINVAL};
  if (extension.response != 0 && core_out < response_size) throw Refusal{ENOSPC};
  const auto response = zeroed_response(extension.response, room);
  return {file,
          true,
          {body.first(core_in), response.first(core_out)},
          {body.subspan(core_in), response.subspan(core_out)}};
}

}  // namespace

void Kernel::execute(int file, std::span<const std::byte> written) {
  if (written.size() < sizeof(ib_uverbs_cmd_hdr)) throw Refusal{EINVAL};
  const auto header = DriverData{written}.request<ib_uverbs_cmd_hdr>();
  const Method& method = method_for(header.command);
  const auto unframe =
      header.command & IB_USER_VERBS_CMD_FLAG_EXTENDED ? unframe_extended : unframe_legacy;
  const Call call = unframe(file, header, written.subspan(sizeof header), method.request_size,
                            method.response_size);
  // A file gets one context, before any other command.
  if (contexts_.contains(file) == (header.command == IB_USER_VERBS_CMD_GET_CONTEXT)) {
    throw Refusal{EINVAL};
  }
  (this->*method.handler)(call);
}

}  // namespace verbena::model
