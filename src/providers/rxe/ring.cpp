#include "providers/rxe/ring.h"

#include <sys/mman.h>

#include <bit>

namespace verbena::rxe {

Result<Ring> Ring::map(const uverbs::Node& node, const mminfo& place, std::size_t entry_size) {
  if (place.size < sizeof(rxe_queue_buf)) {
    return fail(EPROTO, "the kernel's queue has only {} bytes", place.size);
  }
  Result<Mapping> mapping = node.map(place.offset, place.size, PROT_READ | PROT_WRITE);
  if (!mapping) return pass_on(mapping);
  Ring ring;
  ring.mapping_ = std::move(*mapping);
  ring.mask_ = ring.header().index_mask;
  ring.log2_entry_size_ = ring.header().log2_elem_size;

  const std::uint64_t entries = std::uint64_t{ring.mask_} + 1;
  if (!std::has_single_bit(entries) || ring.log2_entry_size_ >= 32 ||
      (std::size_t{1} << ring.log2_entry_size_) < entry_size ||
      entries << ring.log2_entry_size_ > place.size - sizeof(rxe_queue_buf)) {
    return fail(EPROTO, "the kernel's queue of {} bytes claims {} entries of 2^{}, each to hold {}",
                place.size, entries, ring.log2_entry_size_, entry_size);
  }
  return ring;
}

Failure refuse_lost_ring() {
  return fail(EIO, "the queue could not be mapped after it was resized; destroy it");
}

}  // namespace verbena::rxe
