// Address vectors and the handles that datagrams name them by.
#pragma once

#include <infiniband/verbs.h>

#include <array>

#include "core/domains.h"

namespace verbena {

class AddressHandle : public ibv_ah, public Object {
 public:
  explicit AddressHandle(ProtectionDomain& domain)
      : ibv_ah{domain.context, &domain, 0}, Object(domain.owner(), Kind::kAddressHandle) {
    handle = number();
    use(domain);
  }
};

inline AddressHandle& object_of(ibv_ah* ah) { return static_cast<AddressHandle&>(*ah); }

// Checks the port, the link layer's demands and the source GID.
Result<void> check_address(Context& context, const ibv_ah_attr& attr);

Result<AddressHandle*> create_address_handle(ProtectionDomain& domain, const ibv_ah_attr& attr);

// The way back to the sender of a datagram. `grh` may be null if the completion has none.
Result<ibv_ah_attr> reply_address(Context& context, std::uint8_t port, const ibv_wc& completion,
                                  const ibv_grh* grh);

// The Ethernet address of a destination, where its GID alone tells it.
Result<std::array<std::uint8_t, 6>> ethernet_address(const ibv_ah_attr& attr);

}  // namespace verbena
