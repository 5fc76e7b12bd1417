#include "providers/bnxt_re/context.h"

#include <rdma/bnxt_re-abi.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>

#include "providers/bnxt_re/completion_queue.h"
#include "providers/bnxt_re/provider.h"
#include "providers/bnxt_re/queue_pair.h"

namespace verbena::bnxt_re {
namespace {

constexpr std::uint16_t kBroadcom = 0x14e4;
constexpr auto kAdapters = std::to_array<uverbs::PciIds>({
    {kBroadcom, 0x1605, 0x1606}, {kBroadcom, 0x1614, 0x1614}, {kBroadcom, 0x16c0, 0x16c1},
    {kBroadcom, 0x16ce, 0x16cf}, {kBroadcom, 0x16d6, 0x16d9}, {kBroadcom, 0x16df, 0x16df},
    {kBroadcom, 0x16e2, 0x16e3}, {kBroadcom, 0x16e5, 0x16e5}, {kBroadcom, 0x16eb, 0x16eb},
    {kBroadcom, 0x16ed, 0x16ed}, {kBroadcom, 0x16ef, 0x16f1}, {kBroadcom, 0x1750, 0x1752},
    {kBroadcom, 0x1760, 0x1760}, {kBroadcom, 0x1803, 0x1805}, {kBroadcom, 0x1807, 0x1807},
    {kBroadcom, 0x1809, 0x1809}, {kBroadcom, 0xd800, 0xd800}, {kBroadcom, 0xd802, 0xd802},
    {kBroadcom, 0xd804, 0xd804},
});
constexpr auto kP5AndP7Chips =
    std::to_array<std::uint16_t>({0x1750, 0x1751, 0x1752, 0x1760, 0xd818});

// In the context's comp_mask; Linux 6.1's header lacks it.
constexpr std::uint64_t kHasMsnTable = 0x40;

}  // namespace

constinit const uverbs::Provider kProvider{.name = "bnxt_re",
                                           .driver_id = RDMA_DRIVER_BNXT_RE,
                                           .pci_ids = kAdapters,
                                           .oldest_abi = BNXT_RE_ABI_VERSION,
                                           .newest_abi = BNXT_RE_ABI_VERSION,
                                           .open = BnxtContext::open_adapter};

Result<void> QpDirectory::allocate(std::uint32_t max_qp) {
  const std::size_t count = std::max(max_qp, 1U);
  return Mapping::anonymous(count * sizeof(Place)).map([&](Mapping memory) {
    memory_ = std::move(memory);
    places_ = {memory_.as<Place>(), count};
  });
}

Result<std::uint64_t> QpDirectory::reserve() {
  for (std::size_t tries = 0; tries < places_.size(); ++tries) {
    const std::size_t index = next_++ % places_.size();
    if (!places_[index].taken.exchange(true)) return index + 1;
  }
  return fail(ENOMEM, "all {} QPs of the device are in use", places_.size());
}

void QpDirectory::release(std::uint64_t tag) {
  places_[tag - 1].qp.store(nullptr);
  places_[tag - 1].taken.store(false);
}

Made<Context> BnxtContext::open_adapter(uverbs::KernelDevice& device) {
  auto opened = std::make_unique<BnxtContext>(device);
  VERBENA_TRY(opened->start());
  return opened;
}

Result<void> BnxtContext::start() {
  // With no request, a newer kernel keeps to fixed-size entries and depths that are rounded up.
  bnxt_re_uctx_resp response{};
  VERBENA_TRY(connect(uverbs::receiving(response)));
  const auto has = [&](std::uint64_t field) { return (response.comp_mask & field) != 0; };
  if (has(BNXT_RE_UCNTX_CMASK_HAVE_MODE) && response.mode != BNXT_QPLIB_WQE_MODE_STATIC) {
    return fail(EOPNOTSUPP, "the adapter insists on variable-size queue entries (mode {})",
                response.mode);
  }
  if (response.cqe_sz != sizeof(CompletionEntry)) {
    return fail(EOPNOTSUPP, "the adapter's completions have {} bytes, not {}", response.cqe_sz,
                sizeof(CompletionEntry));
  }
  is_first_generation_ = !has(BNXT_RE_UCNTX_CMASK_HAVE_CCTX) ||
                         std::ranges::count(kP5AndP7Chips, response.chip_id0 & 0xffff) == 0;
  if (!is_first_generation_) table_format_ = TableFormat::kWidePsn;
  if (has(kHasMsnTable)) table_format_ = TableFormat::kMsn;
  max_cq_entries_ = response.max_cqd;
  VERBENA_TRY(directory_.allocate(response.max_qp));
  return map_pages(response.pg_size);
}

// A context gets its doorbell page with its first domain, and keeps it. A program may well create
// a CQ before any domain, so we ask at once.
Result<void> BnxtContext::map_pages(std::size_t page_size) {
  Result<Mapping> shared = node().map(0, page_size, PROT_READ);
  if (!shared) return pass_on(shared);
  shared_page_ = std::move(*shared);

  bnxt_re_pd_resp response{};
  Result<uverbs::Handle> domain = create_pd(uverbs::receiving(response));
  if (!domain) return pass_on(domain);
  Result<Mapping> doorbells = node().map(response.dbr, page_size, PROT_WRITE);
  if (!doorbells) return pass_on(doorbells);
  doorbell_page_ = std::move(*doorbells);
  return {};
}

Made<ProtectionDomain> BnxtContext::make_protection_domain() {
  bnxt_re_pd_resp unused{};  // The driver fails unless it has room for this.
  Result<uverbs::Handle> created = create_pd(uverbs::receiving(unused));
  if (!created) return pass_on(created);
  return std::make_unique<uverbs::KernelProtectionDomain>(std::move(*created), *this);
}

Result<ibv_device_attr_ex> BnxtContext::read_attributes() {
  return KernelContext::read_attributes().map([](ibv_device_attr_ex all) {
    constexpr unsigned kLacking = IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_WINDOW_TYPE_2A |
                                  IBV_DEVICE_MEM_WINDOW_TYPE_2B | IBV_DEVICE_MEM_MGT_EXTENSIONS |
                                  IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_RESIZE_MAX_WR;
    ibv_device_attr& attr = all.orig_attr;
    attr.device_cap_flags &= ~kLacking;
    all.device_cap_flags_ex &= ~std::uint64_t{kLacking};
    attr.max_mw = attr.max_srq = attr.max_srq_wr = attr.max_srq_sge = 0;
    attr.max_sge = std::min<int>(attr.max_sge, kMaxScatter);
    attr.max_sge_rd = std::min<int>(attr.max_sge_rd, kMaxScatter);
    return all;
  });
}

// The driver copies four numbers into the field, a byte each.
std::string BnxtContext::firmware_text(std::uint64_t version) const {
  const auto parts = std::bit_cast<std::array<std::uint8_t, 8>>(version);
  return text("{}.{}.{}.{}", parts[0], parts[1], parts[2], parts[3]);
}

Result<ibv_async_event> BnxtContext::next_async_event() {
  Result<ibv_async_event> event = KernelContext::next_async_event();
  if (event &&
      (event->event_type == IBV_EVENT_QP_FATAL || event->event_type == IBV_EVENT_QP_REQ_ERR ||
       event->event_type == IBV_EVENT_QP_ACCESS_ERR)) {
    static_cast<BnxtQp&>(object_of(event->element.qp)).flush_if_in_error();
  }
  return event;
}

Made<CompletionQueue> BnxtContext::make_completion_queue(const ibv_cq_init_attr_ex& attr) {
  return BnxtCq::create(*this, attr);
}

Made<QueuePair> BnxtContext::make_queue_pair(ibv_qp_init_attr_ex& attr) {
  return BnxtQp::create(*this, attr);
}

Made<AddressHandle> BnxtContext::make_address_handle(ProtectionDomain& domain,
                                                     const ibv_ah_attr& attr) {
  const Locked locked(shared_page_lock_);
  Result<uverbs::Handle> created = create_ah(domain, attr);
  if (!created) return pass_on(created);
  const std::uint32_t id =
      shared_page_.as<volatile std::uint32_t>()[BNXT_RE_AVID_OFFT / sizeof(std::uint32_t)];
  return std::make_unique<BnxtAh>(std::move(*created), domain, id & kAddressIdMask);
}

void BnxtContext::after_fork() {
  KernelContext::after_fork();
  shared_page_lock_.reset();
}

}  // namespace verbena::bnxt_re
