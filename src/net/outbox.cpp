#include "net/outbox.h"

#include "capture/capture.h"
#include "core/explain.h"
#include "core/names.h"
#include "net/sockets.h"

namespace verbena::net {
namespace {

void explain_loss(const Datagram& lost, int code) {
  // A full queue or a packet filter is ordinary loss.
  if (code == EAGAIN || code == ENOBUFS || code == EPERM || code == EINTR) return;
  const std::string place = gid_text(lost.target.address);
  const Failure why =
      code == EMSGSIZE
          ? fail(code, "a packet of {} bytes is too long for the way to {}; lower path_mtu",
                 lost.segment_size, place)
          : fail(code, "cannot send to {}: {}", place, errno_text(code));
  explain({}, why.value());
}

}  // namespace

// NOLINTNEXTLINE(*-member-init): `bytes_` is filled before it is read.
Outbox::Outbox(const Descriptor& socket, stats::NetCounters& counters)
    : transmitter_(socket), counters_(counters) {
  const SocketAddress own = bound_address(socket);
  envelope_ = {.source = own.address(), .source_port = own.port()};
}

bool Outbox::can_join(const Target& target, std::size_t size) const {
  if (count_ == 0 || !transmitter_.can_segment()) return false;
  const Datagram& last = datagrams_[count_ - 1];
  return size <= last.segment_size && last.bytes.size() == last.packets * last.segment_size &&
         last.packets < kMostSegments && last.bytes.size() + size <= kMostBytes &&
         target == last.target;
}

void Outbox::forget_abandoned() {
  if (count_ != 0 && datagrams_[count_ - 1].packets == 0) --count_;
}

std::byte* Outbox::reserve(const Target& target, const wire::Headers& headers, std::size_t size) {
  const std::size_t position = wire::payload_position(headers.packet);
  const std::size_t whole = wire::encoded_size(position, size);
  forget_abandoned();
  if (!can_join(target, whole)) {
    // Only between datagrams, since one that is cut short means one more.
    if (count_ == datagrams_.size() || used_ > kCapacity - kMostBytes) flush();
    datagrams_[count_++] = {target, {&bytes_[used_], 0}, whole};
  }
  reserved_ = headers;
  reserved_position_ = position;
  reserved_size_ = size;
  lent_ = nullptr;
  return &bytes_[used_ + position];
}

void Outbox::commit() {
  Datagram& last = datagrams_[count_ - 1];
  const std::span<std::byte> packet = wire::encode(reserved_, reserved_size_, &bytes_[used_]);
  envelope_.destination = last.target.address;
  envelope_.identification = static_cast<std::uint16_t>(last.packets++);  // As Linux numbers them.
  if (lent_ != nullptr) {
    wire::fill_and_seal(envelope_, packet, reserved_position_, {lent_, reserved_size_});
  } else {
    wire::seal(envelope_, packet);
  }
  last.bytes = {last.bytes.data(), last.bytes.size() + packet.size()};
  used_ += packet.size();
}

void Outbox::flush() {
  forget_abandoned();
  if (capture_ != nullptr) [[unlikely]]
    capture_all();
  const int saved_errno = errno;
  for (std::span rest = std::span(datagrams_).first(count_); !rest.empty();) {
    const std::size_t sent = transmitter_.send(rest);
    if (sent == 0) [[unlikely]]
      recover(rest.front(), errno);
    std::size_t packets = 0;
    for (const Datagram& datagram : rest.first(sent)) packets += datagram.packets;
    counters_.add(stats::NetCounter::kSent, packets);
    rest = rest.subspan(std::max<std::size_t>(sent, 1));
  }
  count_ = used_ = 0;
  errno = saved_errno;
}

void Outbox::capture_all() {
  for (const Datagram& datagram : std::span(datagrams_).first(count_)) {
    wire::Frame frame{envelope_, datagram.target.traffic_class, datagram.target.hop_limit};
    frame.envelope.destination = datagram.target.address;
    for (std::size_t index = 0; index < datagram.packets; ++index) {
      frame.envelope.identification = static_cast<std::uint16_t>(index);
      capture_->record_sent(frame, datagram.packet(index));
    }
  }
}

// Some routes and devices cannot segment.
void Outbox::recover(const Datagram& refused, int code) {
  std::size_t sent = 0;
  if ((code == EIO || code == EINVAL) && refused.packets > 1) {
    envelope_.destination = refused.target.address;
    envelope_.identification = 0;
    for (; sent < refused.packets; ++sent) {
      const std::span<std::byte> packet = refused.packet(sent);
      wire::seal(envelope_, packet);
      const Datagram single{refused.target, packet, packet.size(), 1};
      if (transmitter_.send({&single, 1}) == 0) break;
    }
    code = errno;
    counters_.add(stats::NetCounter::kSent, sent);
  }
  if (sent == refused.packets) return transmitter_.give_up_segmenting();
  counters_.add(stats::NetCounter::kUnsent, refused.packets - sent);
  explain_loss(refused, code);
}

}  // namespace verbena::net
