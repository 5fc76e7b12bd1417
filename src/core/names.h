// The names that programs use for verbs values, for reasons.
#pragma once

#include <infiniband/verbs.h>

#include <string>

#include "wire/packet.h"

namespace verbena {

const char* state_name(unsigned state);
const char* type_name(unsigned type);
const char* status_name(ibv_wc_status status);

// "IBV_QP_AV and IBV_QP_PATH_MTU".
std::string attribute_names(int mask);
std::string access_names(unsigned access);

std::string gid_text(const wire::Gid& gid);

inline wire::Gid to_wire(const ibv_gid& gid) { return std::to_array(gid.raw); }
inline ibv_gid to_verbs(const wire::Gid& gid) { return __builtin_bit_cast(ibv_gid, gid); }

}  // namespace verbena
