#include "link/rendezvous.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cstring>

#include "core/own_user.h"
#include "link/shared_layout.h"

namespace verbena::link {
namespace {

constexpr std::uint32_t kUsableSlots = kSlotCount - 2;

struct GreetingText {
  std::uint32_t version;
  std::uint32_t slot;
};

// The segment, the mailbox and the doorbell.
using Passed = std::array<int, 3>;

struct GreetingMessage {
  GreetingMessage() { header.msg_control = control.data(); }

  GreetingText body{};
  iovec part{&body, sizeof body};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Passed))> control{};
  msghdr header{.msg_iov = &part, .msg_iovlen = 1, .msg_controllen = control.size()};
};

Result<Descriptor> make_socket(int type) {
  return Descriptor::adopt(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0),
                           "create a Unix socket");
}

ucred peer_credentials(const Descriptor& connection) {
  ucred peer = kUnknownPeer;
  socklen_t size = sizeof peer;
  getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

Result<Descriptor> of_our_user(Descriptor connection) {
  VERBENA_TRY(check_own_user(peer_credentials(connection)));
  return connection;
}

Result<Mapping> map_shared(int descriptor, std::size_t size, int protection) {
  struct stat status {};
  const int seals = fcntl(descriptor, F_GET_SEALS);
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || fstat(descriptor, &status) != 0 ||
      static_cast<std::size_t>(status.st_size) != size) {
    return fail(EPROTO, "a peer's shared memory is not sealed at {} bytes", size);
  }
  Result<Mapping> mapping = Mapping::of_file(descriptor, size, protection);
  if (mapping) madvise(mapping->as<void>(), size, MADV_DONTFORK);
  return mapping;
}

// Ringing a pipe or a socket could raise SIGPIPE, and ringing anything that blocks could hang.
Result<void> check_doorbell(int descriptor) {
  struct stat status {};
  if (fstat(descriptor, &status) != 0 || S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) ||
      (fcntl(descriptor, F_GETFL) & O_NONBLOCK) == 0) {
    return fail(EPROTO, "a peer's doorbell is not a non-blocking eventfd");
  }
  return {};
}

}  // namespace

struct Directory::Address {
  sockaddr_un name{.sun_family = AF_UNIX};
  socklen_t size = 0;

  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&name); }
};

Directory::Directory(std::string fabric)
    : fabric_(std::move(fabric)), prefix_(text("verbena/{}/{}/", geteuid(), fabric_)) {}

Directory::Address Directory::address(const std::string& topic, std::uint32_t slot) const {
  Address result;
  const std::string name = text("{}{}{}", prefix_, topic, slot);
  const std::size_t size = name.copy(&result.name.sun_path[1], sizeof result.name.sun_path - 1);
  result.size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + size);
  return result;
}

Result<Directory::Claim> Directory::claim_slot(std::uint32_t random) const {
  Result<Descriptor> listener = make_socket(SOCK_SEQPACKET);
  if (!listener) return pass_on(listener);
  for (std::uint32_t tried = 0; tried < kUsableSlots; ++tried) {
    const std::uint32_t slot = 1 + (random % kUsableSlots + tried) % kUsableSlots;
    const Address name = address("", slot);
    if (bind(listener->get(), name.get(), name.size) == 0) {
      if (listen(listener->get(), 2 * kSlotCount) != 0) return fail_errno("listen for peers");
      return Claim{slot, std::move(*listener)};
    }
    if (errno != EADDRINUSE) return fail_errno("bind an abstract Unix socket");
  }
  return fail(ENOSPC, "fabric {} has its limit of {} processes; use another --fabric",
              quote(fabric_), kUsableSlots);
}

Result<Descriptor> Directory::connect(std::uint32_t slot) const {
  Result<Descriptor> connection = make_socket(SOCK_SEQPACKET);
  if (!connection) return connection;
  const Address name = address("", slot);
  if (::connect(connection->get(), name.get(), name.size) != 0) return fail_errno("reach a peer");
  return of_our_user(std::move(*connection));
}

Result<Descriptor> Directory::subscribe(const std::string& topic, std::uint32_t slot) const {
  Result<Descriptor> subscription = make_socket(SOCK_DGRAM);
  const Address name = address(topic + '/', slot);
  if (subscription && bind(subscription->get(), name.get(), name.size) != 0) {
    return fail_errno("bind an abstract Unix socket");
  }
  return subscription;
}

Result<std::vector<std::uint32_t>> Directory::subscribers(const std::string& topic) const {
  Result<Descriptor> probe = make_socket(SOCK_DGRAM);
  if (!probe) return pass_on(probe);
  std::vector<std::uint32_t> slots;
  for (std::uint32_t slot = 1; slot <= kUsableSlots; ++slot) {
    const Address name = address(topic + '/', slot);
    if (::connect(probe->get(), name.get(), name.size) == 0) slots.push_back(slot);
  }
  return slots;
}

Result<bool> Directory::has_subscriber(const std::string& topic, std::uint32_t slot) const {
  const Address name = address(topic + '/', slot);
  return make_socket(SOCK_DGRAM).map([&](const Descriptor& probe) {
    return ::connect(probe.get(), name.get(), name.size) == 0;
  });
}

Result<void> Directory::post(const std::string& topic) const {
  Result<std::vector<std::uint32_t>> slots = subscribers(topic);
  if (!slots) return pass_on(slots);
  for (const std::uint32_t slot : *slots) {
    // A socket each, since unread posts count against their sender's buffer. A subscriber whose
    // queue is full has posts enough.
    Result<Descriptor> sender = make_socket(SOCK_DGRAM);
    if (!sender) return pass_on(sender);
    const Address name = address(topic + '/', slot);
    sendto(sender->get(), "", 0, MSG_NOSIGNAL, name.get(), name.size);
  }
  return {};
}

std::string topic_text(const wire::Gid& gid) {
  const auto halves = std::bit_cast<std::array<std::uint64_t, 2>>(gid);
  return text("{:016x}{:016x}", halves[0], halves[1]);
}

bool take_posts(const Descriptor& subscription) {
  const NoCancel no_cancel;
  bool any = false;
  for (char byte = 0; recv(subscription.get(), &byte, 1, 0) >= 0;) any = true;
  return any;
}

Result<Descriptor> accept_peer(const Descriptor& listener) {
  const int accepted = accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
  if (accepted < 0 && errno == EAGAIN) return Descriptor();
  return Descriptor::adopt(accepted, "accept a peer").and_then(of_our_user);
}

int peer_process(const Descriptor& connection) { return peer_credentials(connection).pid; }

Result<void> send_greeting(int socket, std::uint32_t slot, int segment, int mailbox, int doorbell) {
  GreetingMessage message;
  message.body = {kProtocolVersion, slot};
  const Passed passed = {segment, mailbox, doorbell};
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof passed);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), passed.data(), sizeof passed);
  // A peer that has gone may have left records to read, and its closed socket tells the rest.
  if (sendmsg(socket, &message.header, MSG_NOSIGNAL) < 0 && errno != EPIPE && errno != ECONNRESET) {
    return fail_errno("greet a peer");
  }
  return {};
}

Result<std::optional<Greeting>> receive_greeting(int socket) {
  GreetingMessage message;
  ssize_t size = recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC);
  // A peer that ended without reading our greeting leaves this error in front of its own.
  if (size < 0 && errno == ECONNRESET) size = recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC);
  if (size < 0 && errno == EAGAIN) return std::nullopt;

  std::vector<Descriptor> passed;
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  if (rights != nullptr && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
    for (std::size_t at = 0; CMSG_LEN(at) < rights->cmsg_len; at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(rights) + at, sizeof number);
      if (auto owned = Descriptor::adopt(number, "keep a descriptor"))
        passed.push_back(std::move(*owned));
    }
  }
  // Only now, since even an empty message may have brought descriptors.
  if (size <= 0) return with_voice(Voice::kNever, fail(ECONNRESET, "the peer has ended"));
  if (message.body.version != kProtocolVersion) {
    // So that the peer can say why too. In every protocol, a greeting starts with its version.
    const GreetingText ours{.version = kProtocolVersion};
    send(socket, &ours, sizeof ours, MSG_NOSIGNAL | MSG_DONTWAIT);
    return fail(EPROTO,
                "a peer speaks link protocol {}, and this build {}; run both with one Verbena",
                message.body.version, kProtocolVersion);
  }
  if (size != sizeof message.body || message.body.slot - 1 >= kUsableSlots) {
    return fail(EPROTO, "a peer's greeting is malformed");
  }
  if (passed.size() != std::tuple_size_v<Passed>) {
    return fail(EMFILE, "a peer's descriptors did not arrive; raise the limit with ulimit -n");
  }
  VERBENA_TRY(check_doorbell(passed[2].get()));
  Result<Mapping> segment = map_shared(passed[0].get(), sizeof(Segment), PROT_READ);
  if (!segment) return pass_on(segment);
  Result<Mapping> mailbox = map_shared(passed[1].get(), sizeof(Mailbox), PROT_READ | PROT_WRITE);
  if (!mailbox) return pass_on(mailbox);
  return Greeting{message.body.slot, std::move(*segment), std::move(*mailbox),
                  std::move(passed[2])};
}

Result<SharedMemory> make_shared_memory(const char* name, std::size_t size) {
  VERBENA_TRY(check_file_size(size));
  Result<Descriptor> memory = Descriptor::adopt(memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING),
                                                "create shared memory");
  if (!memory) return pass_on(memory);
  if (ftruncate(memory->get(), static_cast<off_t>(size)) != 0 ||
      fcntl(memory->get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return fail_errno("size and seal shared memory");
  }
  return map_shared(memory->get(), size, PROT_READ | PROT_WRITE).map([&](Mapping mapping) {
    return SharedMemory{std::move(*memory), std::move(mapping)};
  });
}

}  // namespace verbena::link
