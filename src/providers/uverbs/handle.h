// Ownership of an object in the kernel.
#pragma once

#include <cstdint>
#include <utility>

#include "core/object.h"

namespace verbena::uverbs {

class KernelContext;

// Dropping a handle destroys the object, so a creation that fails halfway leaves nothing behind.
// A forked child only forgets the objects that it inherited: they are still the parent's.
class Handle {
 public:
  // `token` is what the object's events carry, or 0 if it has none.
  Handle(KernelContext& context, Kind kind, std::uint32_t number, std::uint64_t token = 0);
  Handle(Handle&& other) noexcept
      : context_(std::exchange(other.context_, nullptr)),
        kind_(other.kind_),
        number_(other.number_),
        generation_(other.generation_),
        token_(other.token_) {}
  Handle& operator=(Handle&&) = delete;
  ~Handle();

  [[nodiscard]] std::uint32_t number() const { return number_; }
  // Whether a parent process made the object.
  [[nodiscard]] bool is_inherited() const;
  // Refuses a change to an inherited object, which the parent would feel.
  Result<void> check_ours() const;
  void route_events_to(Object& object) const;
  // After a failure the object is as it was.
  Result<void> destroy();

 private:
  KernelContext* context_;  // Null once the object is gone.
  Kind kind_;
  std::uint32_t number_;
  std::uint32_t generation_;
  std::uint64_t token_;
};

}  // namespace verbena::uverbs
