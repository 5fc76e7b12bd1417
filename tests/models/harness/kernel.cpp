// Commands on contexts, domains and regions. Those on queues are in queue_commands.cpp.
#include "harness/kernel.h"

#include <endian.h>

#include <cstdlib>

#include "harness/event_file.h"
#include "harness/sysfs.h"

namespace verbena::model {
namespace {

constexpr std::uint32_t kMaxRegions = 4096;

constexpr std::uint32_t key_of(std::uint32_t handle) { return handle << 8 | 1; }

}  // namespace

Kernel::Kernel() {
  const char* chip = secure_getenv("MODEL_CHIP");
  adapter_ = make_adapter(chip != nullptr ? chip : "");
}

Kernel& Kernel::instance() {
  static auto* const kernel = new Kernel;  // Programs close devices in their own destructors.
  return *kernel;
}

void Kernel::release(int file) {
  const auto nothing = [](const auto&) {};
  qps_.remove_owned_by(file, [&](Qp& qp) { adapter_->destroy_qp(qp); });
  cqs_.remove_owned_by(file, [&](Cq& cq) { adapter_->destroy_cq(cq); });
  channels_.remove_owned_by(file, nothing);
  regions_.remove_owned_by(file, nothing);
  address_handles_.remove_owned_by(file, nothing);
  pds_.remove_owned_by(file, nothing);
  contexts_.erase(file);
}

void Kernel::get_context(const Call& call) {
  adapter_->open_context(call.driver);
  const auto events = std::make_shared<EventFile>(sizeof(ib_uverbs_async_event_desc));
  call.core.reply(ib_uverbs_get_context_resp{
      .async_fd = static_cast<std::uint32_t>(events->open_for_program()), .num_comp_vectors = 1});
  contexts_[call.file] = events;
}

void Kernel::query_device(const Call& call) {
  if (call.is_extended && call.core.request<std::uint64_t>() != 0) throw Refusal{EINVAL};
  const Identity identity = adapter_->identity();
  ib_uverbs_ex_query_device_resp response{};
  response.base = {.fw_ver = 1,
                   .node_guid = htobe64(kNodeGuid),
                   .sys_image_guid = htobe64(kNodeGuid),
                   .max_mr_size = ~std::uint64_t{0},
                   .page_size_cap = kPageSize,
                   .vendor_id = identity.pci_vendor,
                   .vendor_part_id = identity.pci_device,
                   .max_qp = 1024,
                   .max_qp_wr = 4096,
                   .max_sge = 4,
                   .max_sge_rd = 1,
                   .max_cq = 1024,
                   .max_cqe = 65535,
                   .max_mr = kMaxRegions,
                   .max_pd = 1024,
                   .max_qp_rd_atom = 16,
                   .max_res_rd_atom = 16384,
                   .max_qp_init_rd_atom = 16,
                   .max_ah = 1024,
                   .max_pkeys = 1,
                   .phys_port_cnt = 1};
  adapter_->describe(response.base);
  response.device_cap_flags_ex = response.base.device_cap_flags;
  response.response_length =
      static_cast<std::uint32_t>(std::min(call.core.output.size(), sizeof response));
  call.core.reply(response);
}

void Kernel::query_port(const Call& call) {
  if (call.core.request<ib_uverbs_query_port>().port_num != 1) throw Refusal{EINVAL};
  ib_uverbs_query_port_resp port{.max_msg_sz = 1U << 30,
                                 .gid_tbl_len = 1,
                                 .pkey_tbl_len = 1,
                                 .state = IBV_PORT_ACTIVE,
                                 .max_mtu = IBV_MTU_4096,
                                 .active_mtu = IBV_MTU_4096,
                                 .max_vl_num = 1,
                                 .active_width = 2,
                                 .active_speed = 32,
                                 .phys_state = 5,
                                 .link_layer = IBV_LINK_LAYER_ETHERNET};
  adapter_->describe(port);
  call.core.reply(port);
}

void Kernel::alloc_pd(const Call& call) {
  const std::uint32_t handle = pds_.add(call.file, {}).first;
  adapter_->alloc_pd(handle, call.driver);
  call.core.reply(handle);
}

void Kernel::dealloc_pd(const Call& call) {
  const auto pd = call.core.request<std::uint32_t>();
  pds_.at(call.file, pd);
  const auto uses_it = [&](const auto& object) { return object.pd == pd; };
  if (regions_.any(uses_it) || qps_.any(uses_it) ||
      address_handles_.any([&](std::uint32_t domain) { return domain == pd; })) {
    throw Refusal{EBUSY};
  }
  pds_.entries.erase(pd);
}

void Kernel::reg_mr(const Call& call) {
  const auto request = call.core.request<ib_uverbs_reg_mr>();
  pds_.at(call.file, request.pd_handle);
  const bool peer_writes =
      (request.access_flags & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0;
  if ((request.start ^ request.hca_va) % kPageSize != 0) throw Refusal{EINVAL};
  if (peer_writes && !(request.access_flags & IBV_ACCESS_LOCAL_WRITE)) throw Refusal{EINVAL};
  if (regions_.entries.size() + 1 == kMaxRegions) throw Refusal{ENOMEM};
  const Region region{request.pd_handle, request.start,        request.length,
                      request.hca_va,    request.access_flags, true};
  const std::uint32_t handle = regions_.add(call.file, region).first;
  call.core.reply(ib_uverbs_reg_mr_resp{handle, key_of(handle), key_of(handle)});
}

void Kernel::dereg_mr(const Call& call) {
  const auto handle = call.core.request<std::uint32_t>();
  regions_.at(call.file, handle);
  regions_.entries.erase(handle);
}

void Kernel::create_ah(const Call& call) {
  const auto request = call.core.request<ib_uverbs_create_ah>();
  pds_.at(call.file, request.pd_handle);
  const std::uint32_t handle = address_handles_.add(call.file, request.pd_handle).first;
  try {
    adapter_->create_ah(handle, request.attr, call.driver);
  } catch (const Refusal&) {
    address_handles_.entries.erase(handle);
    throw;
  }
  call.core.reply(handle);
}

void Kernel::destroy_ah(const Call& call) {
  const auto handle = call.core.request<std::uint32_t>();
  address_handles_.at(call.file, handle);
  address_handles_.entries.erase(handle);
}

Region* Kernel::valid_region(std::uint32_t key, std::uint32_t pd) {
  const auto found = regions_.entries.find(key >> 8);
  if (found == regions_.entries.end() || key != key_of(found->first)) return nullptr;
  Region& region = found->second.object;
  return region.is_valid && region.pd == pd ? &region : nullptr;
}

std::byte* translate(std::uint32_t key, std::uint32_t pd, std::uint64_t address,
                     std::uint64_t length, unsigned access) {
  const Region* region = Kernel::instance().valid_region(key, pd);
  if (region == nullptr || (region->access & access) != access) return nullptr;
  const std::uint64_t offset = address - region->iova;
  if (offset > region->length || length > region->length - offset) return nullptr;
  return reinterpret_cast<std::byte*>(region->start + offset);
}

bool invalidate(std::uint32_t key, std::uint32_t pd) {
  Region* region = Kernel::instance().valid_region(key, pd);
  if (region != nullptr) region->is_valid = false;
  return region != nullptr;
}

}  // namespace verbena::model
