#include "support/window.h"

#include <utility>

namespace verbena::test {

Request bind_request(ibv_mw* window, const Buffer& buffer, unsigned access) {
  return {.opcode = IBV_WR_BIND_MW,
          .key = ibv_inc_rkey(window->rkey),
          .window = window,
          .binding = {buffer.mr(), buffer.address(), kWindowSize, access}};
}

BoundWindow bind_window(const Endpoint& owner, unsigned access) {
  Owned<ibv_mw> window = own(ibv_alloc_mw(owner.pd(), IBV_MW_TYPE_2));
  const Request bind = bind_request(window.get(), owner.buffer(), access);
  if (owner.execute(bind) != IBV_WC_SUCCESS) abandon_test("a window could not be bound");
  return {std::move(window), {owner.buffer().address(), bind.key}};
}

ibv_wc_status bind_type_1(const Endpoint& owner, ibv_mw* window, std::size_t length,
                          std::size_t offset) {
  const Buffer& buffer = owner.buffer();
  ibv_mw_bind bind{.send_flags = IBV_SEND_SIGNALED,
                   .bind_info = {buffer.mr(), buffer.address(offset), length, kRemoteAccess}};
  require_success(ibv_bind_mw(owner.qp(), window, &bind), "ibv_bind_mw");
  return owner.next_send().status;
}

}  // namespace verbena::test
