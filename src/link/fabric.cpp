#include "link/fabric.h"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "core/explain.h"

namespace verbena::link {
namespace {

void explain_lost_peer(const Error& error) {
  if (error.voice != Voice::kNever) explain({}, error);
}

}  // namespace

Result<std::unique_ptr<Fabric>> Fabric::join(const std::string& name, std::uint32_t random) {
  std::unique_ptr<Fabric> fabric(new Fabric(name));
  VERBENA_TRY(fabric->start(random));
  return fabric;
}

Result<void> Fabric::start(std::uint32_t random) {
  Result<Directory::Claim> claim = directory_.claim_slot(random);
  if (!claim) return pass_on(claim);
  slot_ = claim->slot;
  listener_ = std::move(claim->listener);
  Result<Descriptor> epoll = Descriptor::adopt(epoll_create1(EPOLL_CLOEXEC), "create an epoll set");
  if (!epoll) return pass_on(epoll);
  epoll_ = std::move(*epoll);
  VERBENA_TRY(watch_socket(listener_.get(), kNoSlot));

  Result<SharedMemory> mailbox = make_shared_memory("verbena-mailbox", sizeof(Mailbox));
  if (!mailbox) return pass_on(mailbox);
  Result<Descriptor> bell = make_eventfd(EFD_NONBLOCK);
  if (!bell) return pass_on(bell);
  mailbox_file_ = std::move(mailbox->descriptor);
  doorbell_.connect(std::move(mailbox->mapping), std::move(*bell));

  // QPs within this process talk as others do, so that no call of ours ever recurses into another.
  Result<Mapping> segment = Mapping::anonymous(sizeof(Segment));
  if (!segment) return pass_on(segment);
  Link& self = link_for(slot_);
  self.open(std::move(*segment));
  self.attach_to_self();
  return {};
}

Fabric::~Fabric() {
  for_each_link([](Link& link) { delete &link; });
}

Link& Fabric::link_for(std::uint32_t slot) {
  const Locked locked(watch_lock_);
  if (links_[slot] == nullptr) {
    links_[slot] = new Link(slot, slot_, doorbell_);
    known_.add(*links_[slot]);
  }
  return *links_[slot];
}

Result<void> Fabric::watch_socket(int socket, std::uint32_t tag) {
  // Edge-triggered, so that a listener that cannot accept does not keep the thread awake.
  epoll_event event{.events = tag == kNoSlot ? EPOLLIN | EPOLLET : EPOLLIN, .data = {.u32 = tag}};
  if (epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, socket, &event) != 0)
    return fail_errno("watch a socket");
  return {};
}

// Under the link's send lock, as is keep_socket().
Result<void> Fabric::open(Link& link, int socket) {
  Result<SharedMemory> segment = make_shared_memory("verbena-link", sizeof(Segment));
  if (!segment) return pass_on(segment);
  VERBENA_TRY(send_greeting(socket, slot_, segment->descriptor.get(), mailbox_file_.get(),
                            doorbell_.eventfd()));
  link.open(std::move(segment->mapping));
  return {};
}

Result<void> Fabric::keep_socket(Link& link, Descriptor socket) {
  VERBENA_TRY(watch_socket(socket.get(), link.slot()));
  if (!link.is_open()) VERBENA_TRY(open(link, socket.get()));
  link.sockets()[link.sockets()[0] ? 1 : 0] = std::move(socket);
  return {};
}

Result<Link*> Fabric::connect(std::uint32_t slot) {
  const NoCancel no_cancel;
  Link& link = link_for(slot);
  const Locked connecting(connect_lock_);
  const Locked locked(link.send_lock());
  if (link.is_open()) return &link;
  Result<Descriptor> socket = directory_.connect(slot);
  if (!socket) return pass_on(socket);
  VERBENA_TRY(keep_socket(link, std::move(*socket)));
  return &link;
}

Result<Link*> Fabric::reach_within(std::uint32_t own_qp, std::uint32_t other_qp,
                                   LaneSet preferred) {
  const Locked connecting(connect_lock_);
  return lanes_.open_between(own_qp, other_qp, preferred, doorbell_);
}

void Fabric::absorb_announcements() {
  Mailbox& mailbox = doorbell_.mailbox();
  const Locked locked(watch_lock_);
  if (mailbox.announced_words.load() == 0) return;
  const std::uint32_t words = mailbox.announced_words.exchange(0);
  for (std::uint32_t word = 0; word < mailbox.announced.size(); ++word) {
    if ((words & (1U << word)) == 0) continue;
    // A peer whose greeting is still unread has no link; attaching announces it again.
    for (std::uint64_t bits = mailbox.announced[word].exchange(0); bits != 0; bits &= bits - 1) {
      Link* link = links_[word * 64 + std::countr_zero(bits)];
      if (link != nullptr && !link->is_listed().exchange(true)) watched_.add(*link);
    }
  }
}

void Fabric::unwatch(Link& link) {
  if (!link.receive_lock().try_lock()) return;
  const Adopted unlock(link.receive_lock());
  const Locked locked(watch_lock_);
  if (!link.is_listed() || !link.try_unwatch()) return;
  link.is_listed() = false;
  watched_.remove(link);
}

void Fabric::nudge_peers() {
  for_each_link([](Link& link) { link.nudge(); });
}

bool Fabric::polls_beside_peer(std::uint32_t cpu) {
  std::atomic<std::uint32_t>& own = doorbell_.mailbox().idle_cpu;
  if (own.load(std::memory_order_relaxed) != cpu + 1) own.store(cpu + 1, std::memory_order_relaxed);
  bool beside = false;
  for_each_link([&](Link& link) { beside = beside || link.peer_idled_on(cpu); });
  return beside;
}

void Fabric::wait_for_copies() {
  for_each_link_and_lane([](Link& link) {
    link.receive_lock().wait_for_holder();
    link.send_lock().wait_for_holder();
  });
}

std::vector<std::uint32_t> Fabric::ready_tags() {
  std::array<epoll_event, 64> events{};
  const int count = epoll_wait(epoll_.get(), events.data(), events.size(), 0);
  std::vector<std::uint32_t> tags(std::max(count, 0));
  for (std::size_t i = 0; i < tags.size(); ++i) tags[i] = events[i].data.u32;
  return tags;
}

bool Fabric::accept_newcomers() {
  for (;;) {
    Result<Descriptor> socket = accept_peer(listener_);
    if (socket && !*socket) return true;
    Result<void> watched = socket ? watch_socket(socket->get(), kNoSlot) : pass_on(socket);
    if (watched) {
      newcomers_.push_back(std::move(*socket));
      continue;
    }
    explain_lost_peer(watched.error());
    if (watched.error().code != EPERM) return false;
  }
}

std::optional<std::pair<Descriptor, Greeting>> Fabric::next_greeted_newcomer() {
  for (auto waiting = newcomers_.begin(); waiting != newcomers_.end();) {
    Result<std::optional<Greeting>> greeting = receive_greeting(waiting->get());
    if (greeting && !*greeting) {
      ++waiting;
      continue;
    }
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, waiting->get(), nullptr);
    Descriptor socket = std::move(*waiting);
    waiting = newcomers_.erase(waiting);
    if (!greeting) {
      explain_lost_peer(greeting.error());
    } else if ((*greeting)->slot != slot_) {
      return std::pair(std::move(socket), std::move(**greeting));
    }
  }
  return std::nullopt;
}

void Fabric::welcome(Descriptor socket, Greeting greeting) {
  Link& link = link_for(greeting.slot);
  const Locked receiving(link.receive_lock());
  const Locked sending(link.send_lock());
  if (Result<void> kept = keep_socket(link, std::move(socket)); !kept)
    return explain_lost_peer(kept.error());
  link.attach(std::move(greeting.segment), std::move(greeting.mailbox),
              std::move(greeting.doorbell));
}

// Whether a greeting is from the slot's next holder rather than from the link's peer, which greets
// only once.
bool Fabric::is_successor(Link& link, const Descriptor& newcomer) {
  const Locked locked(link.send_lock());
  return link.is_attached() ||
         (link.is_open() && peer_process(link.sockets()[0]) != peer_process(newcomer));
}

// Reads what a link's sockets hold: the peer's one greeting, or their end.
bool Fabric::is_alive(Link& link) {
  const Locked receiving(link.receive_lock());
  const Locked sending(link.send_lock());
  bool alive = true;
  for (const Descriptor& socket : link.sockets()) {
    if (!socket) continue;
    Result<std::optional<Greeting>> read = receive_greeting(socket.get());
    if (!read) explain_lost_peer(read.error());
    if (read && *read && !link.is_attached()) {
      Greeting& greeting = **read;
      link.attach(std::move(greeting.segment), std::move(greeting.mailbox),
                  std::move(greeting.doorbell));
    } else if (!read || *read) {
      alive = false;
    }
  }
  return alive;
}

void Fabric::close(Link& link) {
  const Locked receiving(link.receive_lock());
  const Locked sending(link.send_lock());
  // A child that has yet to exec shares the sockets, and would keep them in the set.
  for (const Descriptor& socket : link.sockets()) {
    if (socket) epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, socket.get(), nullptr);
  }
  link.close();
}

void Fabric::close_after_fork() {
  for_each_link([](Link& link) { link.close_after_fork(); });
  newcomers_.clear();
  listener_.close();
  epoll_.close();
  mailbox_file_.close();
  doorbell_.close_after_fork();
}

}  // namespace verbena::link
