// An id's multicast groups, and its QP's attachment to them.
#include <algorithm>

#include "cm/id.h"
#include "core/queue_pair.h"

namespace verbena::cm {

Result<void> Id::join(const Address& group, std::uint32_t flags, void* user_context) {
  if (flags >= RDMA_MC_JOIN_FLAG_RESERVED) return fail(EINVAL, "join_flags {} is unknown", flags);
  Result<BackEnd*> own = back_end();
  if (!own) return pass_on(own);
  return run([&] {
    const std::scoped_lock locked(memberships_mutex_);
    const std::uint64_t number = ++last_membership_;
    memberships_.emplace(number, Membership{group, flags, user_context});
    Result<void> joined = (*own)->join(group, flags, number);
    if (!joined) memberships_.erase(number);
    return joined;
  });
}

Result<void> Id::leave(const Address& group) {
  const std::scoped_lock locked(memberships_mutex_);
  const auto found = std::ranges::find(memberships_, group.gid(),
                                       [](const auto& entry) { return entry.second.group.gid(); });
  if (found == memberships_.end()) {
    return fail(EADDRNOTAVAIL, "the id has not joined {}", group.text());
  }
  const auto left = memberships_.extract(found);
  detach_qp(left.mapped());
  return (*back_end())->leave(left.key());
}

bool Id::prepare_membership(Event& joined) {
  const std::scoped_lock locked(memberships_mutex_);
  const auto found = memberships_.find(joined.membership);
  if (found == memberships_.end()) return false;  // It has been left since.
  Membership& membership = found->second;
  joined.param.ud.private_data = membership.context;
  if (joined.type() != RDMA_CM_EVENT_MULTICAST_JOIN || qp == nullptr ||
      membership.flags == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER) {
    return true;
  }
  const ibv_ah_attr& path = joined.param.ud.ah_attr;
  if (Result<void> attached = object_of(qp).attach(path.grh.dgid, path.dlid); !attached) {
    joined.turn_into_error(RDMA_CM_EVENT_MULTICAST_ERROR, attached.error());
  } else {
    membership.attached.emplace(path.grh.dgid, path.dlid);
  }
  return true;
}

void Id::detach_qp(Membership& membership) {
  const auto attached = std::exchange(membership.attached, std::nullopt);
  if (!attached || qp == nullptr) return;
  // The program may have detached it already.
  static_cast<void>(object_of(qp).detach(attached->first, attached->second));
}

}  // namespace verbena::cm
