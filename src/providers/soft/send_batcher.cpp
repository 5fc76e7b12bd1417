#include "providers/soft/send_batcher.h"

#include <array>
#include <utility>

#include "core/auditor.h"
#include "core/guarded_copy.h"
#include "providers/soft/engine.h"

namespace verbena::soft {
namespace {

// They go on the stack.
constexpr std::size_t kLargestSend = 256;
constexpr std::size_t kMostBytes = 8 << 10;

// Nothing that the device does before sending such a request can change its bytes.
bool is_small_message(const transport::SendEntry& entry) {
  return wire::is_message(entry.operation) && entry.sge_count == 1 && entry.length != 0 &&
         entry.length <= kLargestSend && !entry.has(IBV_SEND_FENCE);
}

// Reads the bytes of the small messages that are next, in one call.
[[gnu::noinline]] void read_and_transmit(Engine& engine) {
  auto& requester = engine.endpoint().requester();
  const transport::SendQueue& queue = requester.queue();
  std::array<GuardedCopy, GuardedCopy::kMostInBatch> copies;
  std::array<std::byte, kMostBytes> bytes;
  std::size_t count = 0;
  std::size_t size = 0;
  const auto add = [&](transport::SendEntry& entry) {
    if (!is_small_message(entry) || (size += entry.length) > bytes.size()) return false;
    const ibv_sge& piece = queue.scatter_list(entry).front();
    const transport::Access access{piece.lkey, 0, engine.connection().domain, piece.addr,
                                   piece.length};
    // With no link's lock held, the copy may outlast the key. It is then never asked for.
    const Result<transport::Grant> grant = engine.keys().region_grant(access);
    if (!grant || grant->mode != MemoryMode::kGuarded) return false;
    copies[count++] = {.user = grant->bytes_at(piece.addr), .size = piece.length};
    return true;
  };
  std::uint32_t position = requester.first_unsent();
  while (position != queue.posted() && count < copies.size() && add(queue.at(position))) ++position;
  count = count > 1 ? auditor()->read_batch(bytes.data(), std::span(copies).first(count)) : 0;
  const MadeAhead read(reads_made_ahead, std::span(copies).first(count));
  engine.transmit();
}

}  // namespace

void SendBatcher::transmit(Engine& engine) {
  auto& requester = engine.endpoint().requester();
  const std::uint32_t first = std::exchange(committed_, requester.queue().posted());
  // If some were left behind before, these may well be too.
  if (committed_ - first > 1 && requester.first_unsent() == first &&
      engine.connection().state == IBV_QPS_RTS) {
    return read_and_transmit(engine);
  }
  engine.transmit();
}

}  // namespace verbena::soft
