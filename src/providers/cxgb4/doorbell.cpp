#include "providers/cxgb4/doorbell.h"

#include <sys/mman.h>
#include <unistd.h>

namespace verbena::cxgb4 {
namespace {

constexpr std::size_t kSegmentSize = 128;
constexpr std::size_t kCounterOffset = 8;
constexpr std::size_t kCreditOffset = 20;
constexpr std::size_t kWindowOffset = 64;

std::size_t doorbell_page_size() { return sysconf(_SC_PAGESIZE); }

}  // namespace

Result<WorkDoorbell> WorkDoorbell::map(const uverbs::Node& node, std::uint64_t key,
                                       std::uint32_t place) {
  Result<Mapping> page = node.map(key, doorbell_page_size(), PROT_WRITE);
  if (!page) return pass_on(page);
  WorkDoorbell doorbell;
  auto* segment = page->as<std::byte>();
  if (place * kSegmentSize < doorbell_page_size()) {
    segment += place * kSegmentSize;
    doorbell.window_ = segment + kWindowOffset;
  } else {
    doorbell.name_ = place << 15;
  }
  doorbell.counter_ = reinterpret_cast<std::uint32_t*>(segment + kCounterOffset);
  doorbell.page_ = std::move(*page);
  return doorbell;
}

Result<CompletionDoorbell> CompletionDoorbell::map(const uverbs::Node& node, std::uint64_t key,
                                                   std::uint32_t place) {
  Result<Mapping> page = node.map(key, doorbell_page_size(), PROT_WRITE);
  if (!page) return pass_on(page);
  CompletionDoorbell doorbell;
  doorbell.register_ = reinterpret_cast<std::uint32_t*>(page->as<std::byte>() + kCreditOffset);
  doorbell.name_ = place << 16;
  doorbell.page_ = std::move(*page);
  return doorbell;
}

}  // namespace verbena::cxgb4
