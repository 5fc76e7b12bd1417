#include "net/interfaces.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>

#include "core/descriptor.h"
#include "core/names.h"
#include "core/spelling.h"
#include "wire/grh.h"

namespace verbena::net {
namespace {

using wire::kIpv4InGid;

std::optional<wire::Gid> parse_address(const std::string& written) {
  wire::Gid address{};
  if (inet_pton(AF_INET, written.c_str(), address.data()) == 1) {
    return wire::ipv4_gid(address.data());
  }
  if (inet_pton(AF_INET6, written.c_str(), address.data()) == 1) return address;
  return std::nullopt;
}

Failure refuse_unknown(const std::string& written, const std::vector<Interface>& interfaces) {
  const bool is_address = parse_address(written).has_value();
  if (!is_address && if_nametoindex(written.c_str()) != 0) {
    return fail(EADDRNOTAVAIL, "--net: {} is down, or has no address but a link-local one",
                quote(written));
  }
  std::vector<std::string> known;
  for (const Interface& interface : interfaces) {
    std::array<char, INET6_ADDRSTRLEN> address{};
    const bool ipv4 = wire::is_ipv4(interface.address);
    inet_ntop(ipv4 ? AF_INET : AF_INET6, &interface.address[ipv4 ? kIpv4InGid : 0], address.data(),
              address.size());
    known.push_back(is_address ? address.data() : interface.name);
  }
  if (known.empty()) return fail(ENODEV, "--net: this machine has no interface that is up");
  return fail(is_address ? EADDRNOTAVAIL : ENODEV, "--net: {} is no {}; the nearest is {}",
              quote(written),
              is_address ? "routable address of this machine" : "interface of this machine",
              nearest(written, known));
}

Result<std::uint8_t> read_mtu_shift(const Interface& interface) {
  // What Linux allows for the headers, so that both ends of a link arrive at the same MTU.
  constexpr int kHeaders = 96;
  Result<Descriptor> any =
      Descriptor::adopt(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "create a UDP socket");
  if (!any) return pass_on(any);
  ifreq request{};
  interface.name.copy(request.ifr_name, sizeof request.ifr_name - 1);
  if (ioctl(any->get(), SIOCGIFMTU, &request) != 0) return fail_errno("read an interface's MTU");
  for (std::uint8_t shift = 12; shift >= 8; --shift) {
    if ((1 << shift) + kHeaders <= request.ifr_mtu) return shift;
  }
  return fail(EMSGSIZE, "--net: the MTU of {} is {}, and RoCE needs {}", quote(interface.name),
              request.ifr_mtu, 256 + kHeaders);
}

}  // namespace

std::vector<Interface> read_interfaces() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return {};
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, freeifaddrs);
  std::vector<Interface> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const sockaddr* address = entry->ifa_addr;
    if (address == nullptr || (entry->ifa_flags & IFF_UP) == 0) continue;
    if (address->sa_family != AF_INET && address->sa_family != AF_INET6) continue;
    found.push_back(
        {address->sa_family == AF_INET
             ? wire::ipv4_gid(&reinterpret_cast<const sockaddr_in*>(address)->sin_addr)
             : std::to_array(reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr.s6_addr),
         if_nametoindex(entry->ifa_name), entry->ifa_name});
  }
  return found;
}

bool is_loopback(const wire::Gid& address) {
  return wire::is_ipv4(address) ? address[kIpv4InGid] == IN_LOOPBACKNET
                                : address == std::to_array(in6addr_loopback.s6_addr);
}

bool is_link_local(const wire::Gid& address) {
  return address[0] == 0xfe && (address[1] & 0xc0) == 0x80;
}

Result<Attachment> attach(const std::string& interface_or_address) {
  Attachment attachment;
  if (interface_or_address.empty()) return attachment;
  const std::optional<wire::Gid> address = parse_address(interface_or_address);
  std::vector<Interface> interfaces = read_interfaces();
  std::erase_if(interfaces, [](const Interface& each) { return is_link_local(each.address); });
  for (const bool ipv4 : {true, false}) {
    const auto first = std::ranges::find_if(interfaces, [&](const Interface& each) {
      return wire::is_ipv4(each.address) == ipv4 &&
             (address ? each.address == *address : each.name == interface_or_address);
    });
    if (first != interfaces.end()) attachment.addresses.push_back(*first);
  }
  if (attachment.addresses.empty()) return refuse_unknown(interface_or_address, interfaces);
  return read_mtu_shift(attachment.addresses.front()).map([&](std::uint8_t shift) {
    attachment.mtu_shift = shift;
    return std::move(attachment);
  });
}

SocketAddress::SocketAddress(const wire::Gid& address, std::uint16_t port) {
  if (wire::is_ipv4(address)) {
    sockaddr_in ipv4{.sin_family = AF_INET, .sin_port = htons(port)};
    std::memcpy(&ipv4.sin_addr, &address[kIpv4InGid], sizeof ipv4.sin_addr);
    std::memcpy(&storage_, &ipv4, sizeof ipv4);
  } else {
    storage_ = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    std::memcpy(&storage_.sin6_addr, address.data(), address.size());
  }
}

wire::Gid SocketAddress::address() const {
  if (family() == AF_INET6) return std::to_array(storage_.sin6_addr.s6_addr);
  return wire::ipv4_gid(reinterpret_cast<const std::byte*>(&storage_) +
                        offsetof(sockaddr_in, sin_addr));
}

}  // namespace verbena::net
