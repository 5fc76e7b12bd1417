// Multicast groups. A process with members holds the group's name, and senders look for the
// holders.
#pragma once

#include <map>
#include <vector>

#include "link/fabric.h"

namespace verbena::soft {

class Groups {
 public:
  explicit Groups(const link::Fabric& fabric) : fabric_(fabric) {}

  // Once this returns, every sender's next datagram reaches the QP.
  Result<void> join(const wire::Gid& group, std::uint32_t qp_number);
  Result<void> leave(const wire::Gid& group, std::uint32_t qp_number);
  // For a QP that is going. Fails with EBUSY if it is in a group, unless `forced` to leave.
  Result<void> release(std::uint32_t qp_number, bool forced);
  std::vector<std::uint32_t> local_members(const wire::Gid& group);

  // The processes to send to. It costs one system call, to hear of joins, unless there were some.
  Result<std::vector<std::uint32_t>> member_slots(const wire::Gid& group);
  void forget_members();

  void close_after_fork();

 private:
  struct Joined {
    Descriptor name;
    std::vector<std::uint32_t> members;
  };

  const link::Fabric& fabric_;
  SpinLock lock_;  // A leaf.
  std::map<wire::Gid, Joined> joined_;
  Descriptor join_news_;  // Open once this process has sent to a group.
  std::map<wire::Gid, std::vector<std::uint32_t>> known_slots_;
};

}  // namespace verbena::soft
