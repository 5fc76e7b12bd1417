// Finds QPs or SRQs by number. Each entry's lock is its object's lock, and outlives the object, so
// a packet for something that is being destroyed needs no reference count.
#pragma once

#include <bitset>
#include <utility>

#include "core/descriptor.h"
#include "core/spin_lock.h"
#include "link/shared_layout.h"

namespace verbena::soft {

template <class T>
class NumberTable {
  struct Entry;

 public:
  Result<void> open(std::uint32_t slot, std::uint32_t random) {
    slot_ = slot;
    next_ = random;
    return Mapping::anonymous(link::kIndexCount * sizeof(Entry)).map([&](Mapping entries) {
      entries_ = std::move(entries);
    });
  }

  // A number for an object that is being made. It is free again unless the object is published.
  class [[nodiscard]] Reservation {
   public:
    Reservation(NumberTable& table, std::uint32_t number) : table_(&table), number_(number) {}
    Reservation(Reservation&& other) noexcept
        : table_(std::exchange(other.table_, nullptr)), number_(other.number_) {}
    Reservation& operator=(Reservation&&) = delete;
    ~Reservation() {
      if (table_ != nullptr) table_->release(number_);
    }

    [[nodiscard]] std::uint32_t number() const { return number_; }
    void publish(T* object) { std::exchange(table_, nullptr)->set_object(number_, object); }

   private:
    NumberTable* table_;
    std::uint32_t number_;
  };

  // Numbers rotate, so that a late packet finds nothing rather than a successor. One that was
  // released is still passed over while `lingers` says so.
  template <class Lingers>
  Result<Reservation> reserve(const char* what, Lingers lingers) {
    const Locked locked(lock_);
    for (std::uint32_t tried = 0; tried < link::kIndexCount; ++tried) {
      const std::uint32_t index = link::index_of(next_++);
      if (reserved_[index] || lingers(index)) continue;
      reserved_[index] = true;
      return Reservation(*this, link::number_of(slot_, index));
    }
    return fail(ENOMEM, "this process has used all {} {} numbers", link::kIndexCount, what);
  }
  // Once this returns, no visit is in progress.
  void release(std::uint32_t number) {
    set_object(number, nullptr);
    const Locked locked(lock_);
    reserved_[link::index_of(number)] = false;
  }

  SpinLock& lock_of(std::uint32_t number) { return entry(number).lock; }

  // An object under its lock, or none.
  class [[nodiscard]] Held {
   public:
    explicit Held(Entry& entry) : entry_(entry) { entry_.lock.lock(); }
    ~Held() { entry_.lock.unlock(); }
    Held(const Held&) = delete;
    Held& operator=(const Held&) = delete;

    explicit operator bool() const { return entry_.object != nullptr; }
    T* operator->() const { return entry_.object; }
    T& operator*() const { return *entry_.object; }

   private:
    Entry& entry_;
  };
  Held hold(std::uint32_t index) { return Held(entry(index)); }

  // Calls `use` under the object's lock. False if there is no such object.
  template <class Use>
  bool visit(std::uint32_t number, Use use) {
    if (number >> link::kIndexBits != slot_) [[unlikely]]
      return false;
    const Held held = hold(link::index_of(number));
    if (held) use(*held);
    return static_cast<bool>(held);
  }

  template <class Use>
  void visit_all(Use use) {
    const auto reserved = [&] {
      const Locked locked(lock_);
      return reserved_;
    }();
    for (std::uint32_t index = 0; index < link::kIndexCount; ++index) {
      if (reserved[index]) visit(link::number_of(slot_, index), use);
    }
  }

 private:
  struct alignas(kCacheLine) Entry {
    SpinLock lock;
    T* object;
  };
  Entry& entry(std::uint32_t number) { return entries_.as<Entry>()[link::index_of(number)]; }
  void set_object(std::uint32_t number, T* object) {
    const Locked locked(lock_of(number));
    entry(number).object = object;
  }

  Mapping entries_;
  std::uint32_t slot_ = 0;
  SpinLock lock_;  // For the rest; a leaf.
  std::uint32_t next_ = 0;
  std::bitset<link::kIndexCount> reserved_;
};

}  // namespace verbena::soft
