// Making and changing queue pairs, shared receive queues and address handles.
#include "abi/boundary.h"
#include "abi/slots.h"
#include "core/port.h"

namespace verbena {
namespace {

ibv_qp* create_qp_ex_slot(ibv_context* context, ibv_qp_init_attr_ex* qp_init_attr_ex) {
  return creation_boundary<ibv_qp>("ibv_create_qp_ex", context, Kind::kQueuePair,
                                   [&](Context& owner) -> Result<ibv_qp*> {
                                     VERBENA_NEED(qp_init_attr_ex);
                                     return with_slots(create_queue_pair(owner, *qp_init_attr_ex));
                                   });
}

ibv_qp* open_qp_slot(ibv_context* context, ibv_qp_open_attr* qp_open_attr) {
  return creation_boundary<ibv_qp>(
      "ibv_open_qp", context, Kind::kQueuePair, [&](Context& owner) -> Result<ibv_qp*> {
        VERBENA_NEED(qp_open_attr);
        return with_slots(open_shared_queue_pair(owner, *qp_open_attr));
      });
}

ibv_srq* create_srq_ex_slot(ibv_context* context, ibv_srq_init_attr_ex* srq_init_attr_ex) {
  return creation_boundary<ibv_srq>("ibv_create_srq_ex", context, Kind::kSharedReceiveQueue,
                                    [&](Context& owner) -> Result<SharedReceiveQueue*> {
                                      VERBENA_NEED(srq_init_attr_ex);
                                      return create_shared_receive_queue(owner, *srq_init_attr_ex);
                                    });
}

int get_srq_num_slot(ibv_srq* srq, std::uint32_t* srq_num) {
  return errno_boundary("ibv_get_srq_num", srq, [&](SharedReceiveQueue& queue) -> Result<void> {
    VERBENA_NEED(srq_num);
    return store(srq_num, queue.xrc_number());
  });
}

}  // namespace

void fill_queue_slots(verbs_context& slots) {
  slots.create_qp_ex = create_qp_ex_slot;
  slots.open_qp = open_qp_slot;
  slots.create_srq_ex = create_srq_ex_slot;
  slots.get_srq_num = get_srq_num_slot;
}

VERBENA_EXPORT ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  return creation_boundary<ibv_qp>(
      __func__, pd, Kind::kQueuePair, [&](ProtectionDomain& domain) -> Result<ibv_qp*> {
        VERBENA_NEED(qp_init_attr);
        // The extended structure begins with the fields of the plain one.
        ibv_qp_init_attr_ex attr{.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd};
        std::memcpy(&attr, qp_init_attr, offsetof(ibv_qp_init_attr_ex, comp_mask));
        Result<ibv_qp*> made = with_slots(create_queue_pair(domain.owner(), attr));
        if (made) qp_init_attr->cap = attr.cap;
        return made;
      });
}

VERBENA_EXPORT int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  return errno_boundary(__func__, qp, [&](QueuePair& queue_pair) -> Result<void> {
    VERBENA_NEED(attr);
    return queue_pair.modify(*attr, attr_mask);
  });
}

VERBENA_EXPORT int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask,
                                ibv_qp_init_attr* init_attr) {
  return errno_boundary(__func__, qp, [&](QueuePair& queue_pair) -> Result<void> {
    VERBENA_NEED(attr);
    VERBENA_NEED(init_attr);
    return queue_pair.query(*attr, attr_mask, *init_attr);
  });
}

// No provider here promises that a message's bytes land in order.
VERBENA_EXPORT int ibv_query_qp_data_in_order(ibv_qp* qp, ibv_wr_opcode /*op*/,
                                              std::uint32_t flags) {
  errno_boundary(__func__, qp,
                 [&](QueuePair&) { return check_known_bits(flags, kInOrderFlags, "flags"); });
  return 0;
}

VERBENA_EXPORT int ibv_destroy_qp(ibv_qp* qp) { return destruction_boundary(__func__, qp); }

VERBENA_EXPORT int ibv_attach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) {
  return errno_boundary(__func__, qp, [&](QueuePair& queue_pair) -> Result<void> {
    VERBENA_NEED(gid);
    return queue_pair.attach(*gid, lid);
  });
}

VERBENA_EXPORT int ibv_detach_mcast(ibv_qp* qp, const ibv_gid* gid, std::uint16_t lid) {
  return errno_boundary(__func__, qp, [&](QueuePair& queue_pair) -> Result<void> {
    VERBENA_NEED(gid);
    return queue_pair.detach(*gid, lid);
  });
}

VERBENA_EXPORT ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
  return creation_boundary<ibv_srq>(
      __func__, pd, Kind::kSharedReceiveQueue,
      [&](ProtectionDomain& domain) -> Result<SharedReceiveQueue*> {
        VERBENA_NEED(srq_init_attr);
        ibv_srq_init_attr_ex attr{.srq_context = srq_init_attr->srq_context,
                                  .attr = srq_init_attr->attr,
                                  .comp_mask = IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
                                  .srq_type = IBV_SRQT_BASIC,
                                  .pd = pd};
        Result<SharedReceiveQueue*> made = create_shared_receive_queue(domain.owner(), attr);
        if (made) srq_init_attr->attr = attr.attr;
        return made;
      });
}

VERBENA_EXPORT int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* srq_attr, int srq_attr_mask) {
  return errno_boundary(__func__, srq, [&](SharedReceiveQueue& queue) -> Result<void> {
    VERBENA_NEED(srq_attr);
    return queue.modify(*srq_attr, srq_attr_mask);
  });
}

VERBENA_EXPORT int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* srq_attr) {
  return errno_boundary(__func__, srq, [&](SharedReceiveQueue& queue) -> Result<void> {
    VERBENA_NEED(srq_attr);
    return store(srq_attr, queue.query());
  });
}

VERBENA_EXPORT int ibv_destroy_srq(ibv_srq* srq) { return destruction_boundary(__func__, srq); }

VERBENA_EXPORT ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attr) {
  return creation_boundary<ibv_ah>(__func__, pd, Kind::kAddressHandle,
                                   [&](ProtectionDomain& domain) -> Result<AddressHandle*> {
                                     VERBENA_NEED(attr);
                                     return create_address_handle(domain, *attr);
                                   });
}

VERBENA_EXPORT int ibv_init_ah_from_wc(ibv_context* context, std::uint8_t port_num, ibv_wc* wc,
                                       ibv_grh* grh, ibv_ah_attr* ah_attr) {
  return minus_one_if(errno_boundary(__func__, context, [&](Context& owner) -> Result<void> {
    VERBENA_NEED(wc);
    VERBENA_NEED(ah_attr);
    return store(ah_attr, reply_address(owner, port_num, *wc, grh));
  }));
}

VERBENA_EXPORT ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* wc, ibv_grh* grh,
                                             std::uint8_t port_num) {
  return creation_boundary<ibv_ah>(
      __func__, pd, Kind::kAddressHandle, [&](ProtectionDomain& domain) -> Result<AddressHandle*> {
        VERBENA_NEED(wc);
        Result<ibv_ah_attr> attr = reply_address(domain.owner(), port_num, *wc, grh);
        if (!attr) return pass_on(attr);
        return create_address_handle(domain, *attr);
      });
}

VERBENA_EXPORT int ibv_destroy_ah(ibv_ah* ah) { return destruction_boundary(__func__, ah); }

VERBENA_EXPORT int ibv_resolve_eth_l2_from_gid(ibv_context* context, ibv_ah_attr* attr,
                                               std::uint8_t eth_mac[6], std::uint16_t* vid) {
  constexpr std::uint16_t kNoVlan = 0xffff;
  return -errno_boundary(__func__, context, [&](Context& owner) -> Result<void> {
    VERBENA_NEED(attr);
    VERBENA_NEED(eth_mac);
    VERBENA_TRY(query_gid_or_zero(owner, attr->port_num, attr->grh.sgid_index));
    return ethernet_address(*attr).map([&](const auto& address) {
      std::ranges::copy(address, eth_mac);
      if (vid != nullptr) *vid = kNoVlan;
    });
  });
}

}  // namespace verbena
