// What the front end asks of an id's back end. The calls follow the kernel's rdma_cm commands: a
// back end knows addresses and QP numbers, and never touches a QP.
#pragma once

#include <rdma/rdma_cma.h>

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "cm/address.h"
#include "core/device.h"
#include "core/object.h"

namespace verbena::cm {

class Inbox;
class Recipient;
struct Event;

// Newer than the oldest headers that we build with.
inline constexpr auto kEventAddrinfoResolved = 16U;
inline constexpr auto kEventUser = 18U;

// What an id is bound and routed to, so far.
struct Whereabouts {
  Address source;
  Address destination;
  Device* device = nullptr;
  std::uint8_t port = 0;
  rdma_ib_addr gids{};
  std::vector<ibv_sa_path_rec> paths;
};

struct QpAttributes {
  ibv_qp_attr attr{};
  int mask = 0;
};

// One side's part of a handshake, with no RDMA_MAX_* left in it.
struct Offer {
  rdma_conn_param param{};
  ibv_ece ece{};
};

class BackEnd {
 public:
  BackEnd() = default;
  // Ends whatever the id was doing. No event follows it.
  virtual ~BackEnd() = default;
  BackEnd(const BackEnd&) = delete;
  BackEnd& operator=(const BackEnd&) = delete;

  // Gives a new connection its recipient, or follows the recipient to another inbox.
  virtual Result<void> report_to(Recipient& recipient) = 0;
  // The front end has checked the size of an RDMA_OPTION_ID value.
  virtual Result<void> set_option(int level, int name, std::span<const std::byte> value) = 0;
  virtual Result<Whereabouts> whereabouts() = 0;
  virtual Result<QpAttributes> qp_attributes(ibv_qp_state state) = 0;

  virtual Result<void> bind(const Address& address) = 0;
  virtual Result<void> listen(int backlog) = 0;
  virtual Result<void> resolve_address(const Address& source, const Address& destination,
                                       int timeout_ms) = 0;
  virtual Result<void> resolve_route(int timeout_ms) = 0;

  virtual Result<void> connect(const Offer& offer) = 0;
  virtual Result<void> accept(const Offer& offer) = 0;
  virtual Result<void> reject(std::span<const std::uint8_t> data, std::uint8_t reason) = 0;
  virtual Result<void> establish() = 0;
  virtual Result<void> notify(unsigned event) = 0;
  virtual Result<void> disconnect() = 0;

  // `membership` is the front end's number for it, which its events carry.
  virtual Result<void> join(const Address& group, std::uint32_t flags,
                            std::uint64_t membership) = 0;
  virtual Result<void> leave(std::uint64_t membership) = 0;
};

// A back end's report, which the front end completes and hands to the program.
struct Event : rdma_cm_event {
  explicit Event(unsigned event_type, int event_status = 0);

  // The field of rdma_cm_event may hold more than its enumeration.
  [[nodiscard]] unsigned type() const;
  void set_type(unsigned event_type);
  void turn_into_error(unsigned event_type, Error why);
  void set_private_data(std::span<const std::uint8_t> bytes);

  Recipient* recipient = nullptr;     // For a request, the listener.
  std::shared_ptr<EventCount> count;  // The recipient's, which --strict may let go first.
  std::unique_ptr<BackEnd> newcomer;  // A request's new connection.
  Error reason;                       // Its code is 0 if all is well.
  ibv_ece ece{};
  std::uint64_t membership = 0;
  std::array<std::uint8_t, 256> private_data{};
};

class Recipient {
 public:
  // From any thread, and under a back end's lock.
  virtual void deliver(std::unique_ptr<Event> event) = 0;
  virtual std::shared_ptr<Inbox> inbox() = 0;

 protected:
  ~Recipient() = default;
};

const char* event_name(unsigned type);

}  // namespace verbena::cm
