#include "cm/kernel/kernel_id.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "cm/channel.h"
#include "cm/protocol/refusal.h"
#include "core/kernel_records.h"
#include "providers/devices.h"

namespace verbena::cm {
namespace {

ucma_abi_conn_param to_kernel(const rdma_conn_param& param) {
  ucma_abi_conn_param record{.qp_num = param.qp_num,
                             .private_data_len = param.private_data_len,
                             .srq = param.srq,
                             .responder_resources = param.responder_resources,
                             .initiator_depth = param.initiator_depth,
                             .flow_control = param.flow_control,
                             .retry_count = param.retry_count,
                             .rnr_retry_count = param.rnr_retry_count,
                             .valid = 1};
  std::copy_n(static_cast<const std::uint8_t*>(param.private_data), param.private_data_len,
              record.private_data);
  return record;
}

void copy_parameters(Event& event, const ucma_abi_event_resp& report, bool as_datagram) {
  if (as_datagram) {
    const ucma_abi_ud_param& from = report.param.ud;
    copy_record(event.param.ud.ah_attr, from.ah_attr);
    event.param.ud.qp_num = from.qp_num;
    event.param.ud.qkey = from.qkey;
    return event.set_private_data({from.private_data, from.private_data_len});
  }
  const ucma_abi_conn_param& from = report.param.conn;
  event.param.conn = {.responder_resources = from.responder_resources,
                      .initiator_depth = from.initiator_depth,
                      .flow_control = from.flow_control,
                      .retry_count = from.retry_count,
                      .rnr_retry_count = from.rnr_retry_count,
                      .srq = from.srq,
                      .qp_num = from.qp_num};
  event.set_private_data({from.private_data, from.private_data_len});
}

Error reason_for(const Event& event) {
  if (event.status == 0) return {};
  if (event.status < 0) {
    return fail(-event.status, "the kernel reports: {}", errno_text(-event.status)).value();
  }
  const bool lookup = event.type() == RDMA_CM_EVENT_UNREACHABLE;
  return refusal_reason({.kind = lookup ? wire::CmKind::kLookupReply : wire::CmKind::kReject,
                         .status = static_cast<std::uint16_t>(event.status)});
}

// Kernels before 5.8 give no index.
Result<Device*> find_device(__be64 guid, std::uint32_t index) {
  auto devices = all_devices();
  if (!devices) return pass_on(devices);
  for (const std::unique_ptr<Device>& device : *devices) {
    if (device->guid() == guid && (index == ~0U || device->kernel_index() == -1 ||
                                   device->kernel_index() == static_cast<int>(index))) {
      return device.get();
    }
  }
  return fail(ENODEV, "the address belongs to a kernel device that Verbena has no provider for");
}

}  // namespace

Result<std::unique_ptr<BackEnd>> KernelId::make(Recipient& recipient, rdma_port_space space,
                                                ibv_qp_type type) {
  auto id = std::make_unique<KernelId>(recipient.inbox()->kernel_file(), type == IBV_QPT_UD);
  id->recipient_ = &recipient;
  auto created = id->file_->ask<ucma_abi_create_id_resp>(
      UCMA_CMD_CREATE_ID, "create an id",
      ucma_abi_create_id{.uid = id->own_.uid(),
                         .ps = static_cast<__u16>(space),
                         .qp_type = static_cast<__u8>(type)});
  if (!created) return pass_on(created);
  id->own_.handle = created->id;
  return id;
}

KernelId::~KernelId() {
  const std::scoped_lock locked(file_->mutex());
  static_cast<void>(file_->ask<ucma_abi_destroy_id_resp>(UCMA_CMD_DESTROY_ID, "destroy an id",
                                                         ucma_abi_destroy_id{.id = own_.handle}));
}

std::shared_ptr<KernelFile> KernelId::file() const {
  const Locked locked(file_lock_);
  return file_;
}

void KernelId::deliver(const ucma_abi_event_resp& report, const std::shared_ptr<KernelFile>& file) {
  const auto* tag = reinterpret_cast<const Tag*>(report.uid);
  if (tag == nullptr) return;  // Of a connection that has not been accepted.
  auto event = std::make_unique<Event>(report.event, static_cast<int>(report.status));
  copy_parameters(*event, report, tag->id->is_datagram_ || tag->membership != 0);
  event->ece = {report.ece.vendor_id, report.ece.attr_mod};
  event->membership = tag->membership;
  event->reason = reason_for(*event);
  if (report.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    auto newcomer = std::make_unique<KernelId>(file, tag->id->is_datagram_);
    newcomer->own_.handle = report.id;
    event->newcomer = std::move(newcomer);
  }
  tag->id->recipient_->deliver(std::move(event));
}

Result<void> KernelId::report_to(Recipient& recipient) {
  const std::shared_ptr<KernelFile> target = recipient.inbox()->kernel_file();
  if (target == nullptr) return fail(ENODEV, "that channel has no /dev/infiniband/rdma_cm");
  const std::scoped_lock ordered(target->mutex());
  recipient_ = &recipient;
  if (target == file_) return {};
  VERBENA_TRY(target->ask<ucma_abi_migrate_resp>(
      UCMA_CMD_MIGRATE_ID, "migrate the id",
      ucma_abi_migrate_id{.id = own_.handle, .fd = static_cast<__u32>(file_->descriptor())}));
  {
    const Locked locked(file_lock_);
    file_ = target;
  }
  // The kernel moves waiting events without a wake-up, so the channel's epoll set would miss them.
  Result<bool> moved = true;
  while (moved && *moved) moved = target->deliver_one();
  return moved ? Result<void>() : pass_on(moved);
}

Result<void> KernelId::set_option(int level, int name, std::span<const std::byte> value) {
  return file()->call(UCMA_CMD_SET_OPTION, "set the option",
                      ucma_abi_set_option{.optval = reinterpret_cast<std::uintptr_t>(value.data()),
                                          .id = own_.handle,
                                          .level = static_cast<__u32>(level),
                                          .optname = static_cast<__u32>(name),
                                          .optlen = static_cast<__u32>(value.size())});
}

// Only the first query has room for an InfiniBand address, and only the second has the paths.
Result<Whereabouts> KernelId::whereabouts() {
  auto addresses = file()->ask(UCMA_CMD_QUERY, "give the id's addresses",
                               ucma_abi_query{.id = own_.handle, .option = UCMA_QUERY_ADDR},
                               ucma_abi_query_addr_resp{.ibdev_index = ~0U});
  if (!addresses) return pass_on(addresses);
  Whereabouts found{.source = Address(addresses->src_addr),
                    .destination = Address(addresses->dst_addr),
                    .port = addresses->port_num};
  if (addresses->node_guid == 0) return found;
  Result<Device*> device = find_device(addresses->node_guid, addresses->ibdev_index);
  if (!device) return pass_on(device);
  found.device = *device;

  auto route = file()->ask<ucma_abi_query_route_resp>(UCMA_CMD_QUERY_ROUTE, "give the id's route",
                                                      ucma_abi_query{.id = own_.handle});
  if (!route) return pass_on(route);
  const ib_user_path_rec& first = route->ib_route[0];
  found.gids = {std::bit_cast<ibv_gid>(first.sgid), std::bit_cast<ibv_gid>(first.dgid),
                addresses->pkey};
  found.paths.resize(std::min<std::size_t>(route->num_paths, std::size(route->ib_route)));
  for (std::size_t i = 0; i < found.paths.size(); ++i) {
    copy_record(found.paths[i], route->ib_route[i]);
  }
  return found;
}

Result<QpAttributes> KernelId::qp_attributes(ibv_qp_state state) {
  return file()
      ->ask<ib_uverbs_qp_attr>(UCMA_CMD_INIT_QP_ATTR, "give a QP's attributes",
                               ucma_abi_init_qp_attr{.id = own_.handle, .qp_state = state})
      .map([](const ib_uverbs_qp_attr& record) {
        // Some kernels leave bits of their own above these.
        constexpr __u32 kPublicBits = (IBV_QP_DEST_QPN << 1) - 1;
        QpAttributes found{.mask = static_cast<int>(record.qp_attr_mask & kPublicBits)};
        copy_record(found.attr, record);
        return found;
      });
}

Result<void> KernelId::bind(const Address& address) {
  return file()->call(UCMA_CMD_BIND, "bind the address",
                      ucma_abi_bind{.id = own_.handle,
                                    .addr_size = static_cast<__u16>(address.size()),
                                    .addr = address.storage()});
}

Result<void> KernelId::listen(int backlog) {
  return file()->call(UCMA_CMD_LISTEN, "listen",
                      ucma_abi_listen{.id = own_.handle, .backlog = static_cast<__u32>(backlog)});
}

Result<void> KernelId::resolve_address(const Address& source, const Address& destination,
                                       int timeout_ms) {
  return file()->call(UCMA_CMD_RESOLVE_ADDR, "resolve the address",
                      ucma_abi_resolve_addr{.id = own_.handle,
                                            .timeout_ms = static_cast<__u32>(timeout_ms),
                                            .src_size = static_cast<__u16>(source.size()),
                                            .dst_size = static_cast<__u16>(destination.size()),
                                            .src_addr = source.storage(),
                                            .dst_addr = destination.storage()});
}

Result<void> KernelId::resolve_route(int timeout_ms) {
  return file()->call(
      UCMA_CMD_RESOLVE_ROUTE, "resolve the route",
      ucma_abi_resolve_route{.id = own_.handle, .timeout_ms = static_cast<__u32>(timeout_ms)});
}

Result<void> KernelId::connect(const Offer& offer) {
  return file()->call(UCMA_CMD_CONNECT, "connect",
                      ucma_abi_connect{.conn_param = to_kernel(offer.param),
                                       .id = own_.handle,
                                       .ece = {offer.ece.vendor_id, offer.ece.options}});
}

Result<void> KernelId::accept(const Offer& offer) {
  return file()->call(UCMA_CMD_ACCEPT, "accept",
                      ucma_abi_accept{.uid = own_.uid(),
                                      .conn_param = to_kernel(offer.param),
                                      .id = own_.handle,
                                      .ece = {offer.ece.vendor_id, offer.ece.options}});
}

Result<void> KernelId::reject(std::span<const std::uint8_t> data, std::uint8_t reason) {
  // Older kernels know only the usual reason, and call it 0.
  ucma_abi_reject command{.id = own_.handle,
                          .private_data_len = static_cast<__u8>(data.size()),
                          .reason = reason == wire::kRejectByProgram ? __u8{0} : reason};
  std::ranges::copy(data, command.private_data);
  return file()->call(UCMA_CMD_REJECT, "reject", command);
}

Result<void> KernelId::establish() {
  return file()->call(UCMA_CMD_ACCEPT, "establish the connection",
                      ucma_abi_accept{.id = own_.handle});
}

Result<void> KernelId::notify(unsigned event) {
  Result<void> noted = file()->call(UCMA_CMD_NOTIFY, "take the notice",
                                    ucma_abi_notify{.id = own_.handle, .event = event});
  if (!noted && noted.error().code == EISCONN) noted.error().voice = Voice::kNever;
  return noted;
}

Result<void> KernelId::disconnect() {
  return file()->call(UCMA_CMD_DISCONNECT, "disconnect", ucma_abi_disconnect{.id = own_.handle});
}

Result<void> KernelId::join(const Address& group, std::uint32_t flags, std::uint64_t membership) {
  Tag& tag = memberships_.try_emplace(membership, Tag{this, membership}).first->second;
  auto joined = file()->ask<ucma_abi_create_id_resp>(
      UCMA_CMD_JOIN_MCAST, "join the group",
      ucma_abi_join_mcast{.uid = tag.uid(),
                          .id = own_.handle,
                          .addr_size = static_cast<__u16>(group.size()),
                          .join_flags = static_cast<__u16>(flags),
                          .addr = group.storage()});
  if (!joined) memberships_.erase(membership);
  return joined.map([&](const ucma_abi_create_id_resp& response) { tag.handle = response.id; });
}

Result<void> KernelId::leave(std::uint64_t membership) {
  const std::scoped_lock ordered(file()->mutex());
  VERBENA_TRY(file()->ask<ucma_abi_destroy_id_resp>(
      UCMA_CMD_LEAVE_MCAST, "leave the group",
      ucma_abi_destroy_id{.id = memberships_.at(membership).handle}));
  memberships_.erase(membership);
  return {};
}

}  // namespace verbena::cm
