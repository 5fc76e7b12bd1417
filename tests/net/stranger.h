// A plain socket on another host, which speaks RoCE by hand to host 0.
#pragma once

#include <netinet/udp.h>
#include <sys/socket.h>

#include <algorithm>
#include <vector>

#include "hosts.h"
#include "net/interfaces.h"
#include "support/assertions.h"
#include "wire/icrc.h"
#include "wire/roce.h"

namespace verbena::test {

using Datagram = std::vector<std::byte>;

class Stranger {
 public:
  explicit Stranger(int host) {
    move_to_host(host);
    own_ = net::attach("eth0").value().addresses.front().address;
    net::SocketAddress address(own_, wire::kRocePort);
    socket_ = Descriptor(socket(address.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0));
    require_system(bind(socket_.get(), address.get(), net::SocketAddress::kSize), "bind");
    move_to_host(0);
    target_ = net::attach("eth0").value().addresses.front().address;
  }

  [[nodiscard]] const wire::Gid& own() const { return own_; }
  [[nodiscard]] const wire::Gid& target() const { return target_; }
  [[nodiscard]] Address address() const {
    Address address{.path = {.grh = {.sgid_index = 1}, .is_global = 1, .port_num = kPort},
                    .qp_num = 0x4242};
    std::ranges::copy(own_, address.path.grh.dgid.raw);
    return address;
  }

  [[nodiscard]] Datagram compose(const wire::Packet& packet, std::size_t size) const {
    Datagram bytes(wire::kMaxPacketSize, std::byte{0x5a});
    bytes.resize(wire::encode({packet}, size, bytes.data()).size());
    seal(bytes);
    return bytes;
  }
  void seal(Datagram& bytes) const { wire::seal({own_, target_, wire::kRocePort}, bytes); }
  void send(const Datagram& bytes) const {
    net::SocketAddress to(target_, wire::kRocePort);
    sendto(socket_.get(), bytes.data(), bytes.size(), 0, to.get(), net::SocketAddress::kSize);
  }
  // Two of one size in one datagram, so that the second is there however the sender is scheduled.
  void send_together(Datagram first, const Datagram& second) const {
    set_segment_size(static_cast<int>(first.size()));
    first.insert(first.end(), second.begin(), second.end());
    send(first);
    set_segment_size(0);
  }
  [[nodiscard]] bool is_idle() const { return !is_readable(socket_.get()); }
  [[nodiscard]] Datagram receive_datagram() const {
    await_readable(socket_.get());
    Datagram bytes(wire::kMaxPacketSize);
    bytes.resize(std::max<ssize_t>(recv(socket_.get(), bytes.data(), bytes.size(), 0), 0));
    return bytes;
  }
  [[nodiscard]] wire::Packet receive() const {
    Datagram bytes = receive_datagram();
    wire::Decoded decoded;
    EXPECT_EQ(wire::decode(bytes, decoded), wire::Defect::kNone);
    return decoded.headers.packet;
  }

 private:
  void set_segment_size(int size) const {
    require_system(setsockopt(socket_.get(), SOL_UDP, UDP_SEGMENT, &size, sizeof size),
                   "setsockopt");
  }

  wire::Gid own_{};
  wire::Gid target_{};
  Descriptor socket_;
};

}  // namespace verbena::test
