// Memory windows, ready to use.
#pragma once

#include <cstddef>

#include "support/endpoint.h"

namespace verbena::test {

inline constexpr std::size_t kWindowSize = 256;

// The request that binds `window` to the start of `buffer`, under the window's next key.
Request bind_request(ibv_mw* window, const Buffer& buffer, unsigned access = kRemoteAccess);

struct BoundWindow {
  Owned<ibv_mw> mw;
  Remote remote;
};

// A type 2 window on the start of the endpoint's buffer, bound through its QP.
BoundWindow bind_window(const Endpoint& owner, unsigned access = kRemoteAccess);

// Points a type 1 window at part of the endpoint's buffer.
ibv_wc_status bind_type_1(const Endpoint& owner, ibv_mw* window, std::size_t length,
                          std::size_t offset = 0);

}  // namespace verbena::test
