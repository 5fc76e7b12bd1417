// The machine's one interface, and its IP sockets.
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/udp.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdarg>
#include <cstring>

#include "fuzz/machine.h"
#include "fuzz/targets.h"
#include "wire/grh.h"
#include "wire/roce.h"

namespace verbena::fuzz {
namespace {

constexpr std::size_t kIpv4InGid = 12;

// Never destroyed, since the library may send as the process exits.
struct Traffic {
  std::deque<Datagram> incoming;
  std::deque<Datagram> sent;
  int roce_socket = -1;
};
Traffic& traffic() {
  static auto* const only = new Traffic;
  return *only;
}

sockaddr_in socket_address(const wire::Gid& address, std::uint16_t port) {
  sockaddr_in result{.sin_family = AF_INET, .sin_port = htons(port)};
  std::memcpy(&result.sin_addr, &address[kIpv4InGid], sizeof result.sin_addr);
  return result;
}

// For a call that went to the kernel: whether it was about one of our eventfds.
bool was_ip_socket(int result) { return result < 0 && errno == ENOTSOCK; }

long receive_datagram(msghdr& message) {
  if (traffic().incoming.empty()) {
    errno = EAGAIN;
    return -1;
  }
  const Datagram datagram = std::move(traffic().incoming.front());
  traffic().incoming.pop_front();
  const std::size_t size = std::min(datagram.bytes.size(), message.msg_iov->iov_len);
  std::copy_n(datagram.bytes.begin(), size, static_cast<std::byte*>(message.msg_iov->iov_base));
  *static_cast<sockaddr_in*>(message.msg_name) = socket_address(datagram.remote, kSourcePort);
  auto* item = static_cast<cmsghdr*>(message.msg_control);
  item->cmsg_len = CMSG_LEN(sizeof(int));
  item->cmsg_level = SOL_UDP;
  item->cmsg_type = UDP_GRO;
  std::memcpy(CMSG_DATA(item), &datagram.segment_size, sizeof(int));
  message.msg_controllen = datagram.segment_size != 0 ? CMSG_SPACE(sizeof(int)) : 0;
  return static_cast<long>(size);
}

long send_datagram(const void* destination, const void* data, std::size_t size,
                   std::size_t segment_size) {
  const wire::Gid remote = wire::ipv4_gid(&static_cast<const sockaddr_in*>(destination)->sin_addr);
  for (std::span rest(static_cast<const std::byte*>(data), size); !rest.empty();) {
    const std::span packet = rest.first(std::min(segment_size, rest.size()));
    traffic().sent.push_back({remote, {packet.begin(), packet.end()}});
    rest = rest.subspan(packet.size());
  }
  return static_cast<long>(size);
}

long send_datagrams(std::span<mmsghdr> messages) {
  for (mmsghdr& each : messages) {
    msghdr& message = each.msg_hdr;
    std::uint16_t segment_size = UINT16_MAX;
    for (cmsghdr* item = CMSG_FIRSTHDR(&message); item != nullptr;
         item = CMSG_NXTHDR(&message, item)) {
      if (item->cmsg_level == SOL_UDP)
        std::memcpy(&segment_size, CMSG_DATA(item), sizeof segment_size);
    }
    send_datagram(message.msg_name, message.msg_iov->iov_base, message.msg_iov->iov_len,
                  segment_size);
  }
  return static_cast<long>(messages.size());
}

}  // namespace

void deliver(Datagram datagram) {
  traffic().incoming.push_back(std::move(datagram));
  eventfd_write(traffic().roce_socket, 1);
}

std::deque<Datagram>& sent_packets() { return traffic().sent; }

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, cert-dcl50-cpp): as in libc.
VERBENA_INTERPOSED int getifaddrs(ifaddrs** first) noexcept {
  static std::array<char, 3> name = {"lo"};
  static sockaddr_in address = socket_address(kOwnHost, 0);
  static ifaddrs only{.ifa_name = name.data(),
                      .ifa_flags = IFF_UP,
                      .ifa_addr = reinterpret_cast<sockaddr*>(&address)};
  *first = &only;
  return 0;
}

VERBENA_INTERPOSED void freeifaddrs(ifaddrs* /*first*/) noexcept {}

VERBENA_INTERPOSED int socket(int family, int type, int protocol) noexcept {
  static auto* const real = in_libc<int(int, int, int)>("socket");
  return family == AF_UNIX ? real(family, type, protocol) : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

VERBENA_INTERPOSED int bind(int socket, const sockaddr* address, socklen_t size) noexcept {
  static auto* const real = in_libc<int(int, const sockaddr*, socklen_t)>("bind");
  if (address->sa_family == AF_UNIX) return real(socket, address, size);
  if (reinterpret_cast<const sockaddr_in*>(address)->sin_port == htons(wire::kRocePort)) {
    traffic().roce_socket = socket;
  }
  return 0;
}

VERBENA_INTERPOSED int getsockname(int socket, sockaddr* address, socklen_t* size) noexcept {
  static auto* const real = in_libc<int(int, sockaddr*, socklen_t*)>("getsockname");
  if (const int result = real(socket, address, size); !was_ip_socket(result)) return result;
  *reinterpret_cast<sockaddr_in*>(address) = socket_address(kOwnHost, kSourcePort);
  return 0;
}

// A lasting segment size is refused, so that each datagram states its own.
VERBENA_INTERPOSED int setsockopt(int socket, int level, int name, const void* value,
                                  socklen_t size) noexcept {
  static auto* const real = in_libc<int(int, int, int, const void*, socklen_t)>("setsockopt");
  if (const int result = real(socket, level, name, value, size); !was_ip_socket(result))
    return result;
  return level == SOL_UDP && name == UDP_SEGMENT && *static_cast<const int*>(value) != 0 ? -1 : 0;
}

VERBENA_INTERPOSED int ioctl(int descriptor, unsigned long request, ...) noexcept {
  static auto* const real = in_libc<int(int, unsigned long, ...)>("ioctl");
  std::va_list list;
  va_start(list, request);
  void* argument = va_arg(list, void*);
  va_end(list);
  if (request != SIOCGIFMTU) return real(descriptor, request, argument);
  static_cast<ifreq*>(argument)->ifr_mtu = 9000;
  return 0;
}

// The library's datagrams go this way. Like libc's, it reads six arguments whatever was passed.
VERBENA_INTERPOSED [[gnu::no_sanitize_address]] long syscall(long number, ...) noexcept {
  static auto* const real = in_libc<long(long, ...)>("syscall");
  std::va_list list;
  va_start(list, number);
  std::array<void*, 6> given{};
  for (void*& argument : given) argument = va_arg(list, void*);
  va_end(list);
  const auto count = static_cast<std::uint32_t>(reinterpret_cast<std::uintptr_t>(given[2]));
  switch (number) {
    case SYS_recvmsg:
      return receive_datagram(*static_cast<msghdr*>(given[1]));
    case SYS_sendto:
      return send_datagram(given[4], given[1], count, count);
    case SYS_sendmmsg:
      return send_datagrams({static_cast<mmsghdr*>(given[1]), count});
    case SYS_sched_getattr:  // The thread would change how we are scheduled.
      errno = ENOSYS;
      return -1;
    default:
      return real(number, given[0], given[1], given[2], given[3], given[4], given[5]);
  }
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name, cert-dcl50-cpp)

}  // namespace verbena::fuzz
