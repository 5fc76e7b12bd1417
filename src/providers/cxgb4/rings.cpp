#include "providers/cxgb4/rings.h"

#include <sys/mman.h>

#include <algorithm>

namespace verbena::cxgb4 {
namespace {

Result<Mapping> map_ring(const uverbs::Node& node, const RingPlace& place, std::size_t entry_size) {
  constexpr std::uint32_t kMaxSize = 0xffff;  // An index has 16 bits.
  if (place.size < 2 || place.size > kMaxSize ||
      place.size * entry_size + kErrorByte >= place.bytes) {
    return fail(EPROTO, "the driver describes a ring of {} entries of {} bytes in {} bytes",
                place.size, entry_size, place.bytes);
  }
  return node.map(place.key, place.bytes, PROT_READ | PROT_WRITE);
}

}  // namespace

Result<WorkRing> WorkRing::map(const uverbs::Node& node, const RingPlace& place,
                               std::uint32_t slots_per_request) {
  Result<Mapping> memory = map_ring(node, place, slots_per_request * kSlotSize);
  if (!memory) return pass_on(memory);
  Result<WorkDoorbell> doorbell = WorkDoorbell::map(node, place.doorbell_key, place.masked_id);
  if (!doorbell) return pass_on(doorbell);
  WorkRing ring;
  ring.memory_ = std::move(*memory);
  ring.slots_ = place.size * slots_per_request;
  ring.doorbell_ = std::move(*doorbell);
  return ring;
}

void WorkRing::copy_from_spare(std::uint32_t count) {
  for (std::uint32_t at = 0; at < count; ++at) {
    std::memcpy(slot(next_), &spare_[at * kSlotSize], kSlotSize);
    if (++next_ == slots_) next_ = 0;
  }
}

Result<CompletionRing> CompletionRing::map(const uverbs::Node& node, const RingPlace& place) {
  Result<Mapping> memory = map_ring(node, place, sizeof(CompletionEntry));
  if (!memory) return pass_on(memory);
  Result<CompletionDoorbell> doorbell =
      CompletionDoorbell::map(node, place.doorbell_key, place.masked_id);
  if (!doorbell) return pass_on(doorbell);
  CompletionRing ring;
  ring.memory_ = std::move(*memory);
  ring.size_ = place.size;
  ring.previous_ = place.size - 1;
  ring.credit_batch_ = std::clamp(place.size / 16, 1U, CompletionDoorbell::kMaxCredits);
  ring.doorbell_ = std::move(*doorbell);
  return ring;
}

std::uint32_t CompletionRing::count_waiting() const {
  std::uint32_t at = next_;
  while (at < next_ + size_ && written(at % size_, generation_ == (at < size_)) != nullptr) ++at;
  return at - next_;
}

void CompletionRing::cancel_waiting(std::uint32_t qp_number) {
  const std::uint32_t end = next_ + count_waiting();
  for (std::uint32_t at = next_; at < end; ++at) {
    CompletionEntry& waiting = entry(at % size_);
    if (waiting.qp_number() == qp_number) {
      waiting.header = static_cast<std::uint32_t>(Message::kTerminate);
    }
  }
}

}  // namespace verbena::cxgb4
