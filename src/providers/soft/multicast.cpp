#include "providers/soft/multicast.h"

#include <algorithm>

#include "core/names.h"
#include "core/profile_checks.h"
#include "providers/soft/limits.h"

namespace verbena::soft {
namespace {

constexpr const char* kJoinTopic = "joins";

std::string group_topic(const wire::Gid& group) { return "g" + link::topic_text(group); }

}  // namespace

Result<void> Groups::join(const wire::Gid& group, std::uint32_t qp_number) {
  const Profile* profile = process_config().profile.get();
  const auto allowed = [&](Figure figure, std::size_t own) {
    return profile != nullptr ? profile->cap(figure, own) : own;
  };
  {
    const Locked locked(lock_);
    if (const auto found = joined_.find(group); found != joined_.end()) {
      std::vector<std::uint32_t>& members = found->second.members;
      if (std::ranges::count(members, qp_number) != 0) return {};
      if (members.size() == allowed(Figure::kMaxMcastQpAttach, kMaxGroupMembers)) {
        return fail(ENOMEM, "the group has the {} QPs that max_mcast_qp_attach allows{}",
                    members.size(),
                    limit_origin(profile, Figure::kMaxMcastQpAttach, members.size()));
      }
      members.push_back(qp_number);
      return {};
    }
    if (joined_.size() == allowed(Figure::kMaxMcastGrp, kMaxGroups)) {
      return fail(ENOMEM, "this process is in the {} groups that max_mcast_grp allows{}",
                  joined_.size(), limit_origin(profile, Figure::kMaxMcastGrp, joined_.size()));
    }
    Result<Descriptor> name = fabric_.directory().subscribe(group_topic(group), fabric_.slot());
    if (!name) return pass_on(name);
    joined_.emplace(group, Joined{std::move(*name), {qp_number}});
  }
  Result<void> posted = fabric_.directory().post(kJoinTopic);
  if (!posted) (void)leave(group, qp_number);
  return posted;
}

// Senders are not told: what they still send is dropped here.
Result<void> Groups::leave(const wire::Gid& group, std::uint32_t qp_number) {
  const Locked locked(lock_);
  const auto found = joined_.find(group);
  if (found == joined_.end() || std::erase(found->second.members, qp_number) == 0) {
    return fail(EINVAL, "the QP is not attached to {}", gid_text(group));
  }
  if (found->second.members.empty()) joined_.erase(found);
  return {};
}

Result<void> Groups::release(std::uint32_t qp_number, bool forced) {
  const Locked locked(lock_);
  for (auto& [group, joined] : joined_) {
    if (!forced && std::ranges::count(joined.members, qp_number) != 0) {
      return fail(EBUSY, "still attached to {}; call ibv_detach_mcast first", gid_text(group));
    }
    std::erase(joined.members, qp_number);
  }
  std::erase_if(joined_, [](const auto& entry) { return entry.second.members.empty(); });
  return {};
}

std::vector<std::uint32_t> Groups::local_members(const wire::Gid& group) {
  const Locked locked(lock_);
  const auto found = joined_.find(group);
  return found != joined_.end() ? found->second.members : std::vector<std::uint32_t>();
}

Result<std::vector<std::uint32_t>> Groups::member_slots(const wire::Gid& group) {
  const NoCancel no_cancel;
  const Locked locked(lock_);
  if (!join_news_) {
    Result<Descriptor> news = fabric_.directory().subscribe(kJoinTopic, fabric_.slot());
    if (!news) return pass_on(news);
    join_news_ = std::move(*news);
  }
  if (link::take_posts(join_news_) || known_slots_.size() > kMaxGroups) known_slots_.clear();
  if (const auto found = known_slots_.find(group); found != known_slots_.end())
    return found->second;
  Result<std::vector<std::uint32_t>> slots = fabric_.directory().subscribers(group_topic(group));
  if (slots) known_slots_.emplace(group, *slots);
  return slots;
}

void Groups::forget_members() {
  const Locked locked(lock_);
  known_slots_.clear();
}

void Groups::close_after_fork() {
  join_news_.close();
  // If another thread was changing the map, it is not to be read.
  if (!lock_.try_lock()) return;
  for (auto& [group, joined] : joined_) joined.name.close();
}

}  // namespace verbena::soft
