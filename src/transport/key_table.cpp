#include "transport/key_table.h"

#include <memory>

#include "core/names.h"

namespace verbena::transport {

KeyTable::KeyTable(std::uint64_t seed)
    : random_(seed),
      scramble_(next_random() | 1),
      unscramble_(scramble_),
      zero_index_(kCapacity + next_random() % (0x1000000 - kCapacity)) {
  // Newton's method doubles the bits that are right, from three.
  for (int step = 0; step < 4; ++step) unscramble_ *= 2 - scramble_ * unscramble_;
}

KeyTable::~KeyTable() {
  for (const auto& chunk : chunks_) delete chunk.load();
}

std::uint32_t KeyTable::next_random() {
  random_ = random_ * 6364136223846793005U + 1442695040888963407U;  // Knuth's MMIX generator.
  return static_cast<std::uint32_t>(random_ >> 32);
}

Result<std::uint32_t> KeyTable::issue_key() {
  // Entries rest before they are reused, so that a stale key stays dead for long.
  constexpr std::size_t kResting = 1024;
  const Locked locked(issue_lock_);
  std::uint32_t index = used_;
  if (free_.size() > kResting || (used_ == kCapacity && !free_.empty())) {
    index = free_.front();
    free_.pop_front();
  } else {
    if (used_ == kCapacity) return fail(ENOMEM, "this process has used all {} keys", kCapacity);
    if (index % kChunkSize == 0) chunks_[index / kChunkSize] = new Chunk;
    ++used_;
  }
  const std::uint32_t stem = ((index - zero_index_) * scramble_) << 8;
  Entry& entry = *find(stem);
  const Locked entry_locked(entry.lock);
  entry.last_key = stem | ((entry.last_key + 1 + next_random() % 255) & 0xff);
  return entry.last_key;
}

Result<std::uint32_t> KeyTable::add_region(const Grant& grant) {
  Result<std::uint32_t> key = issue_key();
  if (key) restore(*key, grant);
  return key;
}

void KeyTable::restore(std::uint32_t key, const Grant& grant) {
  Entry& entry = *find(key);
  const Locked locked(entry.lock);
  entry.grant = grant;
  entry.region_key = key;
}

Result<std::uint32_t> KeyTable::add_window(DomainId domain, ibv_mw_type type) {
  Result<std::uint32_t> key = issue_key();
  if (!key) return key;
  Entry& entry = *find(*key);
  const Locked locked(entry.lock);
  entry.grant = {.domain = domain};
  entry.window_type = static_cast<std::uint8_t>(type);
  return key;
}

Result<void> KeyTable::revoke(std::uint32_t key) {
  Entry& entry = *find(key);
  const Locked locked(entry.lock);
  if (entry.windows != 0) {
    return fail(EBUSY, "{} memory windows are bound to it; unbind or deallocate those first",
                entry.windows);
  }
  unbind(entry);
  entry.window_type = 0;
  entry.region_key = 0;
  return {};
}

void KeyTable::recycle(std::uint32_t key) {
  const Locked locked(issue_lock_);
  free_.push_back(index_of(key));
}

void KeyTable::unbind(Entry& window) {
  window.bound_qp = 0;
  if (Entry* region = std::exchange(window.region, nullptr)) {
    const Locked locked(region->lock);
    --region->windows;
  }
}

Result<void> KeyTable::bind(const Binding& binding, DomainId domain, std::uint32_t qp_number) {
  Entry& window = *find(binding.window_key);
  const Locked window_locked(window.lock);
  if (window.window_type == 0) return fail(EINVAL, "the window has been deallocated");
  if (window.grant.domain != domain) return fail(EINVAL, "the window is in another pd than the QP");
  if (window.window_type == IBV_MW_TYPE_2) {
    if (window.region != nullptr) {
      return fail(EINVAL, "the window is still bound as {:#x}; invalidate it first",
                  window.last_key);
    }
    if (binding.length == 0) return fail(EINVAL, "a window of type 2 cannot be bound to 0 bytes");
  }
  // Only the low byte is the program's to choose.
  const std::uint32_t new_key = (window.last_key & ~0xffU) | (binding.new_key & 0xff);
  if (binding.length == 0) {
    unbind(window);
    window.last_key = new_key;
    return {};
  }

  Entry& region = *find(binding.region_key);
  if (&region == &window) return fail(EINVAL, "the region has been deregistered");
  Grant grant;
  {
    const Locked region_locked(region.lock);
    if (region.region_key != binding.region_key)
      return fail(EINVAL, "the region has been deregistered");
    const bool writes =
        (binding.access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) != 0;
    const unsigned needed = IBV_ACCESS_MW_BIND | (writes ? IBV_ACCESS_LOCAL_WRITE : 0);
    grant = region.grant;
    if (grant.domain != domain) return fail(EINVAL, "the region is in another pd than the QP");
    if ((needed & ~grant.access) != 0) {
      return fail(EINVAL, "the region was registered without {}",
                  access_names(needed & ~grant.access));
    }
    if ((grant.access & IBV_ACCESS_ZERO_BASED) != 0) {
      return fail(EINVAL, "a window cannot be bound to a zero-based region");
    }
    if (!covers(grant, binding.address, binding.length)) {
      return fail(EINVAL, "{} bytes at {:#x} are not within the region's {} bytes at {:#x}",
                  binding.length, binding.address, grant.length, grant.iova);
    }
    ++region.windows;
  }
  unbind(window);
  constexpr unsigned kRemote =
      IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
  window.grant = {.domain = domain,
                  .iova = (binding.access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : binding.address,
                  .length = binding.length,
                  .host = reinterpret_cast<std::uintptr_t>(grant.bytes_at(binding.address)),
                  .access = binding.access & kRemote,
                  .mode = grant.mode};
  window.region = &region;
  window.last_key = new_key;
  window.bound_qp = window.window_type == IBV_MW_TYPE_2 ? qp_number : 0;
  return {};
}

Result<void> KeyTable::invalidate(std::uint32_t key, DomainId domain, std::uint32_t through_qp) {
  Entry* entry = find(key);
  if (entry == nullptr) return fail(EINVAL, "key {:#x} names no window", key);
  const Locked locked(entry->lock);
  if (entry->region_key == key || (entry->last_key == key && entry->window_type == IBV_MW_TYPE_1)) {
    return fail(EINVAL, "key {:#x} cannot be invalidated: only a window of type 2 can", key);
  }
  if (entry->window_type == 0 || entry->last_key != key) {
    return fail(EINVAL, "key {:#x} names no window", key);
  }
  if (entry->grant.domain != domain) return fail(EINVAL, "window {:#x} is in another pd", key);
  if (through_qp != 0 && entry->bound_qp != through_qp) {
    return fail(EINVAL, "window {:#x} is not bound through this QP", key);
  }
  unbind(*entry);
  return {};
}

bool KeyTable::window_allows(const Entry& entry, const Access& access) {
  return entry.region != nullptr && entry.last_key == access.key && access.qp_number != 0 &&
         (entry.bound_qp == 0 || entry.bound_qp == access.qp_number) && allows(entry.grant, access);
}

Result<Grant> KeyTable::region_grant(const Access& access) const {
  if (const Entry* entry = find(access.key)) {
    const Locked locked(entry->lock);
    if (entry->region_key == access.key && allows(entry->grant, access)) return entry->grant;
  }
  return explain_refusal(access);
}

Access KeyTable::widen(Access access) const {
  if (const Entry* entry = find(access.key)) {
    const Locked locked(entry->lock);
    access.address = entry->grant.iova;
    access.length = entry->grant.length;
  }
  return access;
}

Failure KeyTable::explain_refusal(const Access& access) const {
  const char* name = access.qp_number != 0 ? "rkey" : "lkey";
  const std::uint32_t key = access.key;
  const Entry* entry = find(key);
  if (entry == nullptr) return fail(EACCES, "{} {:#x} is no key of this process", name, key);
  const Locked locked(entry->lock);
  if (entry->last_key != key) {
    return fail(EACCES, "{} {:#x} is no key of this process; the nearest is {:#x}", name, key,
                entry->last_key);
  }
  if (entry->region_key != key) {
    if (entry->window_type == 0) return fail(EACCES, "{} {:#x} has been deregistered", name, key);
    if (access.qp_number == 0)
      return fail(EACCES, "{:#x} is a window's key, which is no lkey", key);
    if (entry->region == nullptr) {
      return fail(EACCES, "rkey {:#x} is a window that is unbound or invalidated", key);
    }
    if (entry->bound_qp != 0 && entry->bound_qp != access.qp_number) {
      return fail(EACCES, "rkey {:#x} is a window bound through qp {:#x}", key, entry->bound_qp);
    }
  }
  const Grant& grant = entry->grant;
  if (grant.domain != access.domain) {
    return fail(EACCES, "{} {:#x} belongs to another protection domain than the queue", name, key);
  }
  if (const unsigned lacking = access.rights & ~grant.access; lacking != 0) {
    return fail(EACCES, "{} {:#x} does not grant {}", name, key, access_names(lacking));
  }
  if (!covers(grant, access.address, access.length)) {
    return fail(EACCES, "{} bytes at {:#x} are outside the range of {} {:#x}, {} bytes at {:#x}",
                access.length, access.address, name, key, grant.length, grant.iova);
  }
  return fail(EFAULT,
              "of the {} bytes at {:#x} under {} {:#x}, a page is not mapped for this access",
              access.length, access.address, name, key);
}

void KeyTable::after_fork() {
  // If another thread was changing the list, the child does without those entries.
  if (issue_lock_.is_held()) std::construct_at(&free_);
  issue_lock_.reset();
  local_copy_lock_.reset();
  for (std::uint32_t index = 0; index < used_; ++index) {
    (*chunks_[index / kChunkSize].load())[index % kChunkSize].lock.reset();
  }
}

}  // namespace verbena::transport
