#include "cm/protocol/refusal.h"

#include <algorithm>
#include <array>
#include <utility>

namespace verbena::cm {

Error refusal_reason(const wire::CmMessage& refusal) {
  const std::uint16_t status = refusal.status;
  const bool lookup = refusal.kind == wire::CmKind::kLookupReply;
  if (status == (lookup ? wire::kLookupNoListener : wire::kRejectNoListener)) {
    return fail(ECONNREFUSED, "nothing listens there").value();
  }
  // Programs reject each other in the ordinary course of things.
  if (status == (lookup ? wire::kLookupRejected : wire::kRejectByProgram)) {
    return with_voice(Voice::kNever,
                      fail(ECONNREFUSED, "the peer called rdma_reject, or destroyed its id"))
        .value();
  }
  constexpr std::array<std::pair<std::uint16_t, const char*>, 5> kMeanings = {{
      {wire::kRejectTimeout, "it gave up waiting"},
      {wire::kRejectTransport, "it listens for another type of QP"},
      {wire::kRejectGid, "the request names other addresses than its packet; is there NAT?"},
      {wire::kRejectMtu, "the path MTU is more than its link carries"},
      {wire::kRejectVendorOption, "it called rdma_reject_ece"},
  }};
  const auto* known = std::ranges::find(kMeanings, status, [](auto row) { return row.first; });
  return fail(ECONNREFUSED, "the peer refused with reason {}: {}", status,
              known != kMeanings.end() && !lookup ? known->second : "see chapter 12 of the IBA")
      .value();
}

}  // namespace verbena::cm
