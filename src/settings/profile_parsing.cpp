#include "settings/profile_parsing.h"

#include <bit>

#include "core/parsing.h"

namespace verbena {

Result<std::uint64_t> parse_figure(const FigureRule& rule, std::string_view value) {
  if (rule.is_feature()) {
    bool present = false;
    VERBENA_TRY(parse_switch(value, present));
    return present ? 1 : 0;
  }
  Result<std::uint64_t> number = read_number(value, rule.least, rule.most);
  if (number && rule.figure == Figure::kActiveMtu && !std::has_single_bit(*number)) {
    return fail(EINVAL, "{} is not an RDMA MTU; the largest within it is {}", *number,
                std::bit_floor(*number));
  }
  return number;
}

Result<GidSlot> parse_gid_slot(std::string_view value) {
  using enum GidSlot::Address;
  GidSlot slot;
  VERBENA_TRY(parse_word(value,
                         {{"link-local v1", {kLinkLocal, true}},
                          {"link-local v2", {kLinkLocal}},
                          {"ipv4 v1", {kIpv4, true}},
                          {"ipv4 v2", {kIpv4}},
                          {"ipv6 v1", {kIpv6, true}},
                          {"ipv6 v2", {kIpv6}},
                          {"empty", {}}},
                         slot));
  return slot;
}

}  // namespace verbena
