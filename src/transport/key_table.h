// What each local and remote key allows.
//
// A region's key is checked without a lock. So whoever revokes one must wait out the copies in
// progress before recycle(), which lets its entry be written again.
//
// Ordering: a copier takes a link's lock and then loads the key; a revoker clears the key and then
// loads each such lock, all sequentially consistent. So the copier finds the key gone, or else the
// revoker finds the lock held and waits, and the unlocking releases the copy to it.
#pragma once

#include <infiniband/verbs.h>

#include <array>
#include <atomic>
#include <deque>

#include "core/result.h"
#include "core/spin_lock.h"
#include "core/user_memory.h"

namespace verbena::transport {

// Identifies a protection domain. It is compared, never followed.
using DomainId = const void*;

struct Grant {
  DomainId domain = nullptr;
  std::uint64_t iova = 0;
  std::uint64_t length = 0;
  std::uintptr_t host = 0;  // Where `iova` is in this process.
  unsigned access = 0;
  MemoryMode mode = MemoryMode::kDirect;

  [[nodiscard]] std::byte* bytes_at(std::uint64_t address) const {
    return reinterpret_cast<std::byte*>(host + (address - iova));
  }
};

struct Access {
  std::uint32_t key = 0;
  unsigned rights = 0;  // 0 for a local read.
  DomainId domain = nullptr;
  std::uint64_t address = 0;
  std::uint64_t length = 0;
  std::uint32_t qp_number = 0;  // For a remote access, which may use a window. Otherwise 0.
};

struct Binding {
  std::uint32_t new_key = 0;
  std::uint32_t window_key = 0;  // Any key that the window has had.
  std::uint32_t region_key = 0;
  unsigned access = 0;
  std::uint64_t address = 0;
  std::uint64_t length = 0;
};

class KeyTable {
 public:
  static constexpr std::uint32_t kCapacity = 1U << 20;

  explicit KeyTable(std::uint64_t seed);
  ~KeyTable();
  KeyTable(const KeyTable&) = delete;
  KeyTable& operator=(const KeyTable&) = delete;

  Result<std::uint32_t> add_region(const Grant& grant);
  Result<std::uint32_t> add_window(DomainId domain, ibv_mw_type type);
  // Fails with EBUSY for a region that has a window bound to it.
  Result<void> revoke(std::uint32_t key);
  void recycle(std::uint32_t key);
  // Brings a revoked region back under its old key.
  void restore(std::uint32_t key, const Grant& grant);

  Result<void> bind(const Binding& binding, DomainId domain, std::uint32_t qp_number);
  // A peer may invalidate only through the QP that the window is bound to; 0 is the program itself.
  Result<void> invalidate(std::uint32_t key, DomainId domain, std::uint32_t through_qp);

  // Calls `touch` with the bytes if the access is allowed, and returns what it does. A window stays
  // locked meanwhile, so that no copy outlasts its key; `touch` must take no lock.
  template <class Touch>
  [[nodiscard]] bool use(const Access& access, Touch touch) const {
    const Entry* entry = find(access.key);
    if (entry == nullptr) [[unlikely]]
      return false;
    if (entry->region_key.load() == access.key) [[likely]] {
      return allows(entry->grant, access) && touch(locate(entry->grant, access));
    }
    const Locked locked(entry->lock);
    return window_allows(*entry, access) && touch(locate(entry->grant, access));
  }
  // The bytes, if a region allows the access and they can be copied plainly. Otherwise null.
  [[nodiscard]] std::byte* plain_bytes(const Access& access) const {
    const Entry* entry = find(access.key);
    if (entry == nullptr || entry->region_key.load() != access.key ||
        !allows(entry->grant, access) || entry->grant.mode != MemoryMode::kDirect) [[unlikely]] {
      return nullptr;
    }
    return locate(entry->grant, access).at;
  }
  [[nodiscard]] bool allows(const Access& access) const {
    return use(access, [](UserBytes) { return true; });
  }
  // For a caller that holds no link's lock, and so must not call use().
  [[nodiscard]] Result<Grant> region_grant(const Access& access) const;
  // The whole of what a key covers, as an access to it.
  [[nodiscard]] Access widen(Access access) const;
  // Says which check makes use() fail, or else that a page is missing.
  [[nodiscard]] Failure explain_refusal(const Access& access) const;

  // Held while copying between two regions, which no link's lock covers.
  SpinLock& local_copy_lock() { return local_copy_lock_; }
  void after_fork();

 private:
  struct Entry {
    std::atomic<std::uint32_t> region_key{0};  // Stored after `grant`; 0 unless a live region.
    mutable SpinLock lock;  // For all below, and a window's grant. A window's before a region's.
    Grant grant;
    std::uint32_t last_key = 0;
    std::uint8_t window_type = 0;  // 0 unless a live window.
    std::uint32_t bound_qp = 0;
    std::uint32_t windows = 0;  // Bound to this region.
    Entry* region = nullptr;    // That this window is bound to.
  };
  static constexpr std::uint32_t kChunkSize = 256;
  using Chunk = std::array<Entry, kChunkSize>;

  // A key is a scrambled index and a random low byte, so that few guesses or slips hit another.
  [[nodiscard]] std::uint32_t index_of(std::uint32_t key) const {
    return ((key >> 8) * unscramble_ + zero_index_) & 0xffffff;
  }
  [[nodiscard]] Entry* find(std::uint32_t key) const {
    const std::uint32_t index = index_of(key);
    if (index >= kCapacity) return nullptr;
    Chunk* chunk = chunks_[index / kChunkSize].load(std::memory_order_acquire);
    return chunk != nullptr ? &(*chunk)[index % kChunkSize] : nullptr;
  }
  static bool covers(const Grant& grant, std::uint64_t address, std::uint64_t length) {
    const std::uint64_t offset = address - grant.iova;
    return offset <= grant.length && length <= grant.length - offset;
  }
  static bool allows(const Grant& grant, const Access& access) {
    return grant.domain == access.domain && (access.rights & ~grant.access) == 0 &&
           covers(grant, access.address, access.length);
  }
  static UserBytes locate(const Grant& grant, const Access& access) {
    return {grant.bytes_at(access.address), grant.mode};
  }
  static bool window_allows(const Entry& entry, const Access& access);
  static void unbind(Entry& window);
  Result<std::uint32_t> issue_key();
  std::uint32_t next_random();

  std::uint64_t random_;
  std::uint32_t scramble_;    // Odd.
  std::uint32_t unscramble_;  // Its inverse.
  std::uint32_t zero_index_;  // What key 0 decodes to: beyond the table.
  std::array<std::atomic<Chunk*>, kCapacity / kChunkSize> chunks_{};
  SpinLock issue_lock_;  // For `random_` and the next two.
  std::uint32_t used_ = 0;
  std::deque<std::uint32_t> free_;
  SpinLock local_copy_lock_;
};

}  // namespace verbena::transport
