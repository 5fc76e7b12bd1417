#include "capture/capture.h"

#include <unistd.h>

#include <algorithm>

#include "core/explain.h"
#include "core/hash.h"

namespace verbena::capture {
namespace {

void explain_stop(const std::string& path, const Error& why) {
  explain({}, fail(why.code, "--pcap {}: {}; process {} goes on without capturing", quote(path),
                   why.reason, getpid())
                  .value());
}

std::uint64_t fact_of(const wire::Gid& address) {
  return stable_hash(std::as_bytes(std::span(address)));
}

}  // namespace

Capture::Capture(std::string path, SharedFile file)
    : path_(std::move(path)), file_(std::move(file)) {}

std::unique_ptr<Capture> Capture::open(const std::string& path) {
  if (path.empty()) return nullptr;
  Result<SharedFile> file = SharedFile::open(path);
  const Result<void> joined = file ? file->join() : pass_on(file);
  if (joined) return std::unique_ptr<Capture>(new Capture(path, std::move(*file)));
  explain_stop(path, joined.error());
  return nullptr;
}

void Capture::add(const wire::Frame& frame, std::span<const std::byte> packet) {
  constexpr std::uint8_t kUsualHopLimit = 64;
  if (used_ + packet.size() + wire::kMaxBlockOverhead > blocks_.size()) flush();
  wire::Frame shown = frame;
  if (shown.hop_limit == 0) shown.hop_limit = kUsualHopLimit;
  used_ += wire::encode_block(shown, packet, &blocks_[used_]);
}

void Capture::flush() {
  const std::span<std::byte> blocks(blocks_.data(), std::exchange(used_, 0));
  if (blocks.empty() || has_stopped_) return;
  const int saved_errno = errno;
  if (const Result<void> written = file_.append(blocks); !written) {
    has_stopped_ = true;
    explain_stop(path_, written.error());
  }
  errno = saved_errno;
}

void Capture::record(const wire::Frame& frame, const wire::Headers& headers,
                     std::span<const std::byte> payload) {
  constexpr std::uint8_t kOfLastPacket =
      wire::kLast | wire::kImmediate | wire::kInvalidate | wire::kSolicited | wire::kAckRequest;
  const wire::Packet& whole = headers.packet;
  // The shift may be a peer's word, and a management datagram has none.
  const std::size_t mtu = whole.mtu_shift >= 8 && whole.mtu_shift <= 12
                              ? std::size_t{1} << whole.mtu_shift
                              : wire::kMaxMtu;
  const Locked locked(lock_);
  if (has_stopped_) return;
  wire::Headers piece = headers;
  for (std::size_t at = 0; at == 0 || at < payload.size(); at += mtu) {
    const std::span<const std::byte> part = payload.subspan(at, std::min(mtu, payload.size() - at));
    const unsigned cleared =
        (at != 0 ? wire::kFirst : 0U) | (at + mtu < payload.size() ? kOfLastPacket : 0U);
    piece.packet.flags = static_cast<std::uint8_t>(whole.flags & ~cleared);
    piece.packet.psn = (whole.psn + at / mtu) & wire::kPsnMask;
    const std::size_t position = wire::payload_position(piece.packet);
    if (position == 0 || wire::encoded_size(position, part.size()) > packet_.size()) break;
    std::ranges::copy(part, &packet_[position]);
    const std::span<std::byte> packet = wire::encode(piece, part.size(), packet_.data());
    wire::seal(frame.envelope, packet);
    add(frame, packet);
  }
  flush();
}

void Capture::declare_source(const wire::Gid& address) {
  const Locked locked(lock_);
  file_.declare(fact_of(address));
}

bool Capture::is_recorded_at(const wire::Gid& address) {
  if (recording_peers_.contains(address)) return true;
  if (!file_.is_declared_by_another(fact_of(address))) return false;
  recording_peers_.insert(address);
  return true;
}

void Capture::record_sent(const wire::Frame& frame, std::span<const std::byte> packet) {
  const Locked locked(lock_);
  if (has_stopped_) return;
  is_recorded_at(frame.envelope.destination);  // Now, since it may answer and end at once.
  add(frame, packet);
  flush();
}

void Capture::record_received(const wire::Frame& frame, std::span<const std::byte> packet) {
  const Locked locked(lock_);
  if (has_stopped_ || is_recorded_at(frame.envelope.source)) return;
  add(frame, packet);
  flush();
}

}  // namespace verbena::capture
