// Greetings, well-formed or not, on connections that either side made, from a peer that may hang up
// at any moment. Afterwards the device must hold none of their descriptors, and serve a good peer.
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz/machine.h"
#include "fuzz/ring_peer.h"
#include "fuzz/targets.h"

namespace verbena::fuzz {
namespace {

constexpr std::size_t kMostPassed = 6;

Descriptor owned(int descriptor) {
  return made(Descriptor::adopt(descriptor, "make a descriptor"));
}

// The bytes of a good greeting.
std::vector<std::byte> greeting_text(const RingPeer& peer) {
  std::array<int, 2> ends{};
  insist(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) == 0, "there are sockets");
  const std::array pair = {owned(ends[0]), owned(ends[1])};
  const auto [segment, mailbox, bell] = peer.passed();
  (void)link::send_greeting(pair[0].get(), peer.claim().slot, segment, mailbox, bell);
  std::vector<std::byte> text(256);
  text.resize(std::max<ssize_t>(read(pair[1].get(), text.data(), text.size()), 0));
  return text;
}

Descriptor odd_memory(Input& input) {
  std::size_t size = input.pick({sizeof(link::Segment), sizeof(link::Mailbox)});
  size -= input.pick({0, 0, 1, 4096});
  Descriptor memory = owned(memfd_create("fuzz-odd", MFD_ALLOW_SEALING));
  insist(ftruncate(memory.get(), static_cast<off_t>(size)) == 0, "there is memory");
  fcntl(memory.get(), F_ADD_SEALS, input.below(16));
  return memory;
}

Descriptor odd_descriptor(Input& input) {
  std::array<int, 2> ends{};
  switch (input.below(4)) {
    case 0:
      return odd_memory(input);
    case 1:  // A write raises SIGPIPE.
      insist(pipe2(ends.data(), input.pick({0, O_NONBLOCK})) == 0, "there are pipes");
      close(ends[0]);
      return owned(ends[1]);
    case 2:
      return owned(socket(AF_UNIX, SOCK_STREAM | input.pick<int>({0, SOCK_NONBLOCK}), 0));
    default: {  // It is full, so a write fails or blocks.
      Descriptor bell = owned(eventfd(0, input.pick<int>({EFD_NONBLOCK, 0})));
      eventfd_write(bell.get(), UINT64_MAX - 1);
      return bell;
    }
  }
}

void greet(const RingPeer& peer, const Descriptor& connection, Input& input) {
  std::vector<std::byte> text = greeting_text(peer);
  input.damage(text);
  if (input.one_in(8)) text.resize(input.below(64));
  std::vector<int> passed(input.pick<std::size_t>({3, 3, 3, 3, 0, 1, 2, 4, kMostPassed}));
  std::vector<Descriptor> odd;
  for (std::size_t place = 0; place < passed.size(); ++place) {
    passed[place] = input.one_in(4) ? odd.emplace_back(odd_descriptor(input)).get()
                                    : peer.passed().at(place % 3);
  }
  iovec part{text.data(), text.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(kMostPassed * sizeof(int))> control{};
  msghdr message{.msg_iov = &part,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = CMSG_SPACE(passed.size() * sizeof(int))};
  auto* rights = reinterpret_cast<cmsghdr*>(control.data());
  rights->cmsg_len = CMSG_LEN(passed.size() * sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::ranges::copy(passed, reinterpret_cast<int*>(CMSG_DATA(rights)));
  sendmsg(connection.get(), &message, MSG_NOSIGNAL);
}

void play_handshakes(Input& input) {
  RingPeer peer;
  // Asleep, so that the device rings whatever it was given as a doorbell.
  const Mapping mailbox =
      made(Mapping::of_file(peer.passed()[1], sizeof(link::Mailbox), PROT_READ | PROT_WRITE));
  mailbox.as<link::Mailbox>()->sleep = static_cast<std::uint32_t>(link::Sleeper::kThread);
  Program program(lasting_memory(), peer.place(), input);
  const std::uint32_t device_slot = link::slot_of(program.qp(0).qp->qp_num);
  std::array<Descriptor, 3> connections;
  while (!input.empty()) {
    Descriptor& connection = connections.at(input.below(connections.size()));
    switch (input.below(9)) {
      case 0:
        connection = made(link::accept_peer(peer.claim().listener));
        break;
      case 1:
        connection = made(peer.directory().connect(device_slot));
        break;
      case 2:
      case 3:
        greet(peer, connection, input);
        break;
      case 4:
        connection.close();
        break;
      case 5:
        program.post_send(input);
        break;
      case 6:
        program.manage(input);
        break;
      case 7:
        program.poll();
        break;
      default:
        run_thread();
    }
  }
  run_thread();
}

void check_good_peer_is_served() {
  Input plainest({});
  RingPeer peer;
  Program program(lasting_memory(), peer.place(), plainest);
  peer.meet(program.qp(0).qp->qp_num);
  program.post_send(plainest);
  bool has_come = false;
  peer.listen([&](const wire::Packet& /*packet*/, auto /*payload*/) { has_come = true; });
  insist(has_come, "the device goes on serving good peers");
}

}  // namespace

void fuzz_handshake(Input& input) {
  const auto count_when_settled = [] {
    check_good_peer_is_served();
    settle();
    return open_descriptors();
  };
  static const std::size_t usual = count_when_settled();
  play_handshakes(input);
  settle();
  insist(count_when_settled() == usual, "a peer that has gone leaves no descriptor behind");
}

}  // namespace verbena::fuzz
