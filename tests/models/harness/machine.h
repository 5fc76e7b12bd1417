// What the harness offers a model: mappable memory, registered regions, events and the trace.
#pragma once

#include <infiniband/verbs.h>
#include <rdma/ib_user_verbs.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace verbena::model {

inline constexpr std::size_t kPageSize = 4096;

// The provider broke the adapter's rules, or the test the model's. Prints why and aborts.
[[noreturn]] void violation(const std::string& what);

// Zeroed pages that the provider can map from the node, at the offset key().
class Memory {
 public:
  enum class Kind : std::uint8_t { kOrdinary, kDoorbell };
  static constexpr std::uint64_t kAnyKey = ~std::uint64_t{0};

  explicit Memory(std::size_t size, Kind kind = Kind::kOrdinary, std::uint64_t key = kAnyKey);
  ~Memory();
  Memory(const Memory&) = delete;
  Memory& operator=(const Memory&) = delete;

  [[nodiscard]] std::uint64_t key() const { return key_; }
  // The model's own view, which never traps. Its size is rounded up to whole pages.
  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

  // For the harness: the provider's mmap. Fails as that does.
  static void* map(std::uint64_t key, void* address, std::size_t size, int protection, int flags);

 private:
  std::uint64_t key_;
  Kind kind_;
  int file_;
  std::span<std::byte> bytes_;
};

[[nodiscard]] bool doorbells_are_trapped();

// A ring in the provider's own memory. Refuses the command unless one anonymous mapping holds it.
[[nodiscard]] std::byte* pin(std::uint64_t address, std::size_t size);
// For the harness: what the provider's mmap gave.
void note_anonymous_mapping(const void* start, std::size_t size);

class EventFile;

// What every object that raises events has. Only the harness uses these fields.
struct EventSource {
  std::uint32_t handle = 0;
  std::uint64_t user_handle = 0;
  std::shared_ptr<EventFile> async_file;
  std::uint32_t async_events = 0;
};

struct Cq : EventSource {
  std::uint32_t entries = 0;
  std::shared_ptr<EventFile> channel;
  std::uint32_t completion_events = 0;
};

struct Qp : EventSource {
  std::uint32_t number = 0;
  std::uint32_t pd = 0;
  ibv_qp_type type = IBV_QPT_RC;
  Cq* send_cq = nullptr;
  Cq* receive_cq = nullptr;
  ibv_qp_cap capacity{};
  bool signals_all = false;
  ibv_qp_state state = IBV_QPS_RESET;  // The model may change it; QUERY_QP reports it.
  ib_uverbs_modify_qp attributes{};    // The latest value of each one that was ever set.
};

// Sends an event to the CQ's channel, if it has one. Arming is the model's business.
void raise_completion_event(Cq& cq);
void raise_async_event(EventSource& source, ibv_event_type type);

// The `length` bytes at `address` in the region with this key, or null unless the region is valid,
// is in that domain, holds them all and grants `access` (ibv_access_flags; 0 for a local read).
// A region's lkey and rkey are equal: its index from bit 8, and 1.
[[nodiscard]] std::byte* translate(std::uint32_t key, std::uint32_t pd, std::uint64_t address,
                                   std::uint64_t length, unsigned access);
// Makes translate() refuse the key from now on. False unless it was valid, and in that domain.
[[nodiscard]] bool invalidate(std::uint32_t key, std::uint32_t pd);

// Adds a line to the trace, if it is on. The model zeroes or leaves out what is undefined.
void record(std::string_view kind, std::uint32_t queue, std::span<const std::byte> bytes);
[[nodiscard]] bool is_recording();

}  // namespace verbena::model
