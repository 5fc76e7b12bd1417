#include "providers/uverbs/netlink.h"

#include <linux/netlink.h>
#include <rdma/rdma_netlink.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "core/descriptor.h"

namespace verbena::uverbs {
namespace {

template <class T>
std::string as_text(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
std::optional<T> take_front(std::string_view bytes) {
  if (bytes.size() < sizeof(T)) return std::nullopt;
  T value;
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

// Messages and attributes both start at multiples of four bytes.
std::size_t padded(std::size_t size) { return (size + 3) & ~std::size_t{3}; }

std::string make_attribute(std::uint16_t type, const std::string& value) {
  std::string bytes =
      as_text(nlattr{static_cast<std::uint16_t>(sizeof(nlattr) + value.size()), type}) + value;
  bytes.resize(padded(bytes.size()));
  return bytes;
}

std::string_view find_attribute(std::string_view attributes, std::uint16_t type) {
  while (const auto header = take_front<nlattr>(attributes)) {
    if (header->nla_len < sizeof(nlattr) || header->nla_len > attributes.size()) break;
    if (header->nla_type == type)
      return attributes.substr(0, header->nla_len).substr(sizeof(nlattr));
    attributes.remove_prefix(std::min(padded(header->nla_len), attributes.size()));
  }
  return {};
}

// Returns the attributes of each answer. The kernel answers within the calls, so nothing waits.
std::vector<std::string> ask_kernel(int socket, unsigned command, std::uint16_t flags,
                                    const std::string& attributes) {
  const auto type = static_cast<std::uint16_t>(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command));
  const nlmsghdr header{static_cast<std::uint32_t>(sizeof(nlmsghdr) + attributes.size()), type,
                        static_cast<std::uint16_t>(NLM_F_REQUEST | flags)};
  const std::string question = as_text(header) + attributes;
  std::vector<std::string> answers;
  if (send(socket, question.data(), question.size(), 0) < 0) return answers;

  std::string buffer(std::size_t{32} << 10, '\0');
  for (ssize_t size = 0; (size = recv(socket, buffer.data(), buffer.size(), MSG_DONTWAIT)) > 0;) {
    std::string_view rest(buffer.data(), size);
    while (const auto answer = take_front<nlmsghdr>(rest)) {
      if (answer->nlmsg_len < sizeof(nlmsghdr) || answer->nlmsg_len > rest.size()) break;
      if (answer->nlmsg_type == type) {
        answers.emplace_back(rest.substr(0, answer->nlmsg_len).substr(sizeof(nlmsghdr)));
      }
      rest.remove_prefix(std::min(padded(answer->nlmsg_len), rest.size()));
    }
  }
  return answers;
}

Result<Descriptor> open_netlink() {
  return Descriptor::adopt(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA),
                           "open RDMA netlink");
}

}  // namespace

bool kernel_copies_on_fork() {
  utsname system{};
  if (uname(&system) == 0 && strverscmp(system.release, "5.13") >= 0) return true;
  // An older kernel may have had it added.
  const NoCancel no_cancel;
  const Result<Descriptor> link = open_netlink();
  return link &&
         std::ranges::any_of(
             ask_kernel(link->get(), RDMA_NLDEV_CMD_SYS_GET, 0, {}), [](const std::string& answer) {
               return find_attribute(answer, RDMA_NLDEV_SYS_ATTR_COPY_ON_FORK) == "\1";
             });
}

NetlinkFacts ask_netlink(std::string_view device_name) {
  const NoCancel no_cancel;
  const Result<Descriptor> link = open_netlink();
  NetlinkFacts facts;
  if (!link) return facts;

  const std::string name = std::string(device_name) + '\0';
  for (const std::string& device : ask_kernel(link->get(), RDMA_NLDEV_CMD_GET, NLM_F_DUMP, {})) {
    if (find_attribute(device, RDMA_NLDEV_ATTR_DEV_NAME) != name) continue;
    facts.index = take_front<int>(find_attribute(device, RDMA_NLDEV_ATTR_DEV_INDEX)).value_or(-1);
  }
  if (facts.index < 0) return facts;

  const std::string which =
      make_attribute(RDMA_NLDEV_ATTR_DEV_INDEX, as_text(facts.index)) +
      make_attribute(RDMA_NLDEV_ATTR_CHARDEV_TYPE, std::string("uverbs") + '\0');
  for (const std::string& node : ask_kernel(link->get(), RDMA_NLDEV_CMD_GET_CHARDEV, 0, which)) {
    facts.driver_id =
        take_front<std::uint32_t>(find_attribute(node, RDMA_NLDEV_ATTR_UVERBS_DRIVER_ID));
  }
  return facts;
}

}  // namespace verbena::uverbs
