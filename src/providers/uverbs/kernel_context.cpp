// Opening a device and asking about it.
#include "providers/uverbs/kernel_context.h"

#include <endian.h>
#include <net/if.h>

#include <algorithm>
#include <cstring>

#include "providers/uverbs/sysfs.h"

namespace verbena::uverbs {
namespace {

Result<ib_uverbs_ex_query_device_resp> query_device(const Node& node) {
  ib_uverbs_ex_query_device_resp response{};
  Result<void> asked = node.call(kQueryDeviceEx, {}, response);
  if (is_unknown_command(asked)) asked = node.call(kQueryDevice, {}, response.base);
  if (!asked) return pass_on(asked);
  // An older kernel knows fewer fields.
  const std::size_t real =
      std::clamp<std::size_t>(response.response_length, sizeof response.base, sizeof response);
  std::memset(reinterpret_cast<std::byte*>(&response) + real, 0, sizeof response - real);
  return response;
}

ibv_device_attr to_limits(const ib_uverbs_query_device_resp& from) {
  constexpr std::uint32_t kNotOffered = IBV_DEVICE_XRC | IBV_DEVICE_MANAGED_FLOW_STEERING |
                                        IBV_DEVICE_RAW_IP_CSUM | IBV_DEVICE_RAW_MULTI;
  const auto count = [](std::uint32_t value) {
    return static_cast<int>(std::min<std::uint32_t>(value, INT32_MAX));
  };
  return {.node_guid = from.node_guid,
          .sys_image_guid = from.sys_image_guid,
          .max_mr_size = from.max_mr_size,
          .page_size_cap = from.page_size_cap,
          .vendor_id = from.vendor_id,
          .vendor_part_id = from.vendor_part_id,
          .hw_ver = from.hw_ver,
          .max_qp = count(from.max_qp),
          .max_qp_wr = count(from.max_qp_wr),
          .device_cap_flags = from.device_cap_flags & ~kNotOffered,
          .max_sge = count(from.max_sge),
          .max_sge_rd = count(from.max_sge_rd),
          .max_cq = count(from.max_cq),
          .max_cqe = count(from.max_cqe),
          .max_mr = count(from.max_mr),
          .max_pd = count(from.max_pd),
          .max_qp_rd_atom = count(from.max_qp_rd_atom),
          .max_res_rd_atom = count(from.max_res_rd_atom),
          .max_qp_init_rd_atom = count(from.max_qp_init_rd_atom),
          .atomic_cap = static_cast<ibv_atomic_cap>(from.atomic_cap & 3),
          .max_mw = count(from.max_mw),
          .max_mcast_grp = count(from.max_mcast_grp),
          .max_mcast_qp_attach = count(from.max_mcast_qp_attach),
          .max_total_mcast_qp_attach = count(from.max_total_mcast_qp_attach),
          .max_ah = count(from.max_ah),
          .max_srq = count(from.max_srq),
          .max_srq_wr = count(from.max_srq_wr),
          .max_srq_sge = count(from.max_srq_sge),
          .max_pkeys = from.max_pkeys,
          .local_ca_ack_delay = from.local_ca_ack_delay,
          .phys_port_cnt = from.phys_port_cnt};
}

std::string port_file(const Device& device, unsigned port, const char* table, unsigned index) {
  return text("{}/ports/{}/{}/{}", static_cast<const char*>(device.ibdev_path), port, table, index);
}

}  // namespace

Result<void> KernelContext::connect(Payload payload) {
  EventRouter::guard_forks();
  const auto& opened = static_cast<const KernelDevice&>(device());
  Result<Node> node = Node::open(opened.node_path().c_str(), opened.provider().driver_id);
  if (!node) return pass_on(node);
  node_ = std::move(*node);

  ib_uverbs_get_context_resp response{};
  VERBENA_TRY(node_.call(kGetContext, {}, response, payload));
  Result<Descriptor> events =
      Descriptor::adopt(static_cast<int>(response.async_fd), "keep the event descriptor");
  if (!events) return pass_on(events);
  async_events_ = std::move(*events);
  context.cmd_fd = node_.descriptor();
  context.async_fd = async_events_.get();
  context.num_comp_vectors = static_cast<int>(response.num_comp_vectors);
  return {};
}

std::string KernelContext::firmware_text(std::uint64_t version) const {
  return text("{}.{}.{}", (version >> 32) & 0xffff, (version >> 16) & 0xffff, version & 0xffff);
}

Result<ibv_device_attr_ex> KernelContext::read_attributes() {
  Result<ib_uverbs_ex_query_device_resp> answer = query_device(node_);
  if (!answer) return pass_on(answer);
  ibv_device_attr_ex attr{.orig_attr = to_limits(answer->base)};
  firmware_text(answer->base.fw_ver).copy(attr.orig_attr.fw_ver, sizeof attr.orig_attr.fw_ver - 1);
  attr.device_cap_flags_ex = attr.orig_attr.device_cap_flags;
  attr.phys_port_cnt_ex = attr.orig_attr.phys_port_cnt;

  constexpr std::uint32_t kPagedOperations = (IBV_ODP_SUPPORT_SRQ_RECV << 1) - 1;
  const auto& paging = answer->odp_caps.per_transport_caps;
  attr.odp_caps = {answer->odp_caps.general_caps,
                   {paging.rc_odp_caps & kPagedOperations, paging.uc_odp_caps & kPagedOperations,
                    paging.ud_odp_caps & kPagedOperations}};
  return attr;
}

Result<ibv_port_attr> KernelContext::read_port(std::uint8_t port) {
  ib_uverbs_query_port_resp from{};
  VERBENA_TRY(node_.call(kQueryPort, {.port_num = port}, from));
  return ibv_port_attr{.state = static_cast<ibv_port_state>(from.state & 7),
                       .max_mtu = static_cast<ibv_mtu>(from.max_mtu & 7),
                       .active_mtu = static_cast<ibv_mtu>(from.active_mtu & 7),
                       .gid_tbl_len = static_cast<int>(from.gid_tbl_len),
                       .port_cap_flags = from.port_cap_flags,
                       .max_msg_sz = from.max_msg_sz,
                       .bad_pkey_cntr = from.bad_pkey_cntr,
                       .qkey_viol_cntr = from.qkey_viol_cntr,
                       .pkey_tbl_len = from.pkey_tbl_len,
                       .lid = from.lid,
                       .sm_lid = from.sm_lid,
                       .lmc = from.lmc,
                       .max_vl_num = from.max_vl_num,
                       .sm_sl = from.sm_sl,
                       .subnet_timeout = from.subnet_timeout,
                       .init_type_reply = from.init_type_reply,
                       .active_width = from.active_width,
                       .active_speed = from.active_speed,
                       .phys_state = from.phys_state,
                       .link_layer = from.link_layer,
                       .flags = from.flags};
}

Result<ibv_gid_entry> KernelContext::read_gid(std::uint8_t port, std::uint32_t index) {
  ibv_gid_entry entry{.gid_index = index, .port_num = port, .gid_type = IBV_GID_TYPE_IB};
  Result<void> read = read_groups(port_file(device(), port, "gids", index), entry.gid.raw);
  // Kernels show an empty entry either as zeros or as EINVAL.
  if (!read && read.error().code != EINVAL) return pass_on(read);
  if (entry.gid.global.subnet_prefix == 0 && entry.gid.global.interface_id == 0) {
    return fail(ENODATA, "entry {} of port {}'s GID table is empty", index, port);
  }
  if (read_line(port_file(device(), port, "gid_attrs/types", index)) == std::string("RoCE v2")) {
    entry.gid_type = IBV_GID_TYPE_ROCE_V2;
  } else if (device().transport_type == IBV_TRANSPORT_IB) {
    // InfiniBand and RoCE v1 have one name in that file.
    Result<ibv_port_attr> attr = read_port(port);
    if (!attr) return pass_on(attr);
    if (attr->link_layer == IBV_LINK_LAYER_ETHERNET) entry.gid_type = IBV_GID_TYPE_ROCE_V1;
  }
  if (const auto interface = read_line(port_file(device(), port, "gid_attrs/ndevs", index))) {
    const NoCancel no_cancel;
    entry.ndev_ifindex = if_nametoindex(interface->c_str());
  }
  return entry;
}

Result<__be16> KernelContext::read_pkey(std::uint8_t port, std::uint32_t index) {
  return read_number(port_file(device(), port, "pkeys", index)).map([](std::uint32_t pkey) {
    return __be16{htobe16(static_cast<std::uint16_t>(pkey))};
  });
}

Result<ibv_async_event> KernelContext::next_async_event() {
  return events_.next_async_event(async_events_.get());
}

}  // namespace verbena::uverbs
