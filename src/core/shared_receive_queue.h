// Shared receive queues, plain and XRC.
#pragma once

#include <infiniband/verbs.h>

#include "core/domains.h"
#include "core/receiver.h"

namespace verbena {

class SharedReceiveQueue : public ibv_srq, public Object, public Receiver {
 public:
  // `attr` holds the real capacities.
  SharedReceiveQueue(Context& owner, const ibv_srq_init_attr_ex& attr);

  [[nodiscard]] bool is_xrc() const { return xrc_; }
  Result<std::uint32_t> xrc_number() const;
  // After a resize, `attr` holds the real capacity.
  Result<void> modify(ibv_srq_attr& attr, int mask);
  virtual Result<ibv_srq_attr> query() = 0;
  void after_fork() override;

 protected:
  // Called with the receive lock held.
  virtual Result<void> apply(ibv_srq_attr& attr, int mask) = 0;

 private:
  bool xrc_;
};

inline SharedReceiveQueue& object_of(ibv_srq* srq) {
  return static_cast<SharedReceiveQueue&>(*srq);
}

// Providers get a copy of `attr` in which the fields that do not apply are zero.
Result<SharedReceiveQueue*> create_shared_receive_queue(Context& context,
                                                        ibv_srq_init_attr_ex& attr);

}  // namespace verbena
