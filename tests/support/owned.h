// Ownership of verbs objects and descriptors. A destruction that is refused fails the test.
#pragma once

#include <infiniband/verbs.h>

#include <cerrno>
#include <memory>
#include <utility>

#include "support/require.h"

namespace verbena::test {

struct Destroy {
  void operator()(ibv_ah* ah) const;
  void operator()(ibv_comp_channel* channel) const;
  void operator()(ibv_context* context) const;
  void operator()(ibv_cq* cq) const;
  void operator()(ibv_cq_ex* cq) const;
  void operator()(ibv_dm* dm) const;
  void operator()(ibv_mr* mr) const;
  void operator()(ibv_mw* mw) const;
  void operator()(ibv_pd* pd) const;
  void operator()(ibv_qp* qp) const;
  void operator()(ibv_srq* srq) const;
  void operator()(ibv_td* td) const;
  void operator()(ibv_xrcd* xrcd) const;
};

template <class T>
using Owned = std::unique_ptr<T, Destroy>;

// Takes the result of a creation that must succeed.
template <class T>
Owned<T> own(T* object) {
  return Owned<T>(require_object(object, "creating an object"));
}

// The errno value with which a creation was refused, or 0 if it made an object after all.
template <class T>
int refusal(T* object) {
  if (object == nullptr) return errno;
  Destroy{}(object);
  return 0;
}

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return fd_; }

 private:
  int fd_;
};

// An empty file with no name.
Descriptor anonymous_file();

}  // namespace verbena::test
