#include "fuzz/ring_peer.h"

#include <sys/eventfd.h>

#include "fuzz/machine.h"
#include "fuzz/roce_peer.h"
#include "fuzz/targets.h"

namespace verbena::fuzz {
namespace {

using wire::Operation;

constexpr std::uint32_t kFirstQpIndex = 0x123;

template <class Number>
void twist_shared(std::atomic<Number>& word, Input& input) {
  Number value = word;
  input.twist(value);
  word = value;
}

template <class Object>
std::span<std::byte> bytes_of(Object& object) {
  return std::as_writable_bytes(std::span(&object, 1));
}

wire::Routing routing_from(const wire::Gid& source) {
  return {.source = source, .destination = kOwnHost, .global = 1, .roce = 1};
}

}  // namespace

RingPeer::RingPeer()
    : directory_(fabric_name()),
      claim_(made(directory_.claim_slot(0))),
      segment_(made(link::make_shared_memory("fuzz-link", sizeof(link::Segment)))),
      mailbox_(made(link::make_shared_memory("fuzz-mailbox", sizeof(link::Mailbox)))),
      bell_(made(make_eventfd(EFD_NONBLOCK))) {}

// The device's mailbox outlasts the input.
RingPeer::~RingPeer() {
  for (const std::uint32_t index : scribbled_) {
    for (std::atomic<std::uint64_t>& word : device_.mailbox().board.at(index)) word = 0;
  }
}

Program::PeerPlace RingPeer::place() const {
  return {kOwnHost, link::number_of(claim_.slot, kFirstQpIndex)};
}

std::array<int, 3> RingPeer::passed() const {
  return {segment_.descriptor.get(), mailbox_.descriptor.get(), bell_.get()};
}

void RingPeer::meet(std::uint32_t qp_number) {
  device_slot_ = link::slot_of(qp_number);
  socket_ = made(link::accept_peer(claim_.listener));
  if (!socket_) socket_ = made(directory_.connect(device_slot_));
  const auto [segment, mailbox, bell] = passed();
  insist(link::send_greeting(socket_.get(), claim_.slot, segment, mailbox, bell).has_value(),
         "a peer can greet the device");
  run_thread();
  std::optional<link::Greeting> greeting = made(link::receive_greeting(socket_.get()));
  if (!greeting) report_finding("the device greets a peer");
  device_segment_ = std::move(greeting->segment);
  device_.connect(std::move(greeting->mailbox), std::move(greeting->doorbell));
}

void RingPeer::hang_up() {
  claim_.listener.close();
  socket_.close();
}

void RingPeer::signal() {
  device_.announce(claim_.slot);
  device_.ring_if_asleep();
}

// Whether or not there is room, and so perhaps over what the device has yet to read.
void RingPeer::write_record(const Forgery& forgery, Input& damage) {
  const std::size_t size = std::min(forgery.payload.size(), link::kMaxPayload);
  struct {
    link::RecordHeader header;
    wire::Routing routing;
  } front{{.payload_size = static_cast<std::uint16_t>(size),
           .source_index = static_cast<std::uint16_t>(link::index_of(forgery.headers.source_qp)),
           .latest_ack = acks_.latest(),
           .packet = forgery.headers.packet},
          routing_from(kOwnHost)};
  front.routing.srq_number = forgery.headers.srq_number;
  if (front.header.packet.dest_qp == wire::kMulticastQp) front.routing.destination = kGroup;
  const bool routed = wire::has_routing(front.header.packet);
  const std::span headers = bytes_of(front).first(link::payload_offset(routed, 0));
  damage.damage(headers);
  std::byte* start = writer_.next(own());
  std::ranges::copy(headers, start);
  std::copy_n(forgery.payload.begin(), size, start + link::payload_offset(routed, size));
  writer_.publish(own(), link::record_size(routed, size));
}

// As a process does that shares the RoCE port, and has had a packet that is not its own.
void RingPeer::forward(const Forgery& forgery, Input& input) {
  wire::Routing routing = routing_from(kPeerHost);
  routing.device = wire::kOtherMachine;
  Forgery outer{{{Operation::kForwarded, wire::Service::kUc}}, RocePeer::encode(forgery)};
  outer.payload.insert(outer.payload.begin(), bytes_of(routing).begin(), bytes_of(routing).end());
  input.damage(std::span(outer.payload).first(sizeof routing));
  write_record(outer, input);
}

void RingPeer::send(const Forgery& forgery, Input& input) {
  enum class Way : std::uint8_t { kUsual, kAsRecord, kDamaged, kForwarded };
  using enum Way;
  const Way way = input.pick({kUsual, kUsual, kUsual, kUsual, kAsRecord, kDamaged, kForwarded});
  const wire::Packet& packet = forgery.headers.packet;
  Input no_damage({});
  if (way == kForwarded) {
    forward(forgery, input);
  } else if (way == kUsual && packet.operation == Operation::kAcknowledge &&
             packet.immediate == wire::kAck) {
    acks_.append(own(), packet.dest_qp, packet.psn);
  } else {
    write_record(forgery, way == kDamaged ? input : no_damage);
  }
  signal();
}

void RingPeer::listen(const Listener& listener) {
  if (is_deaf_) return;
  const link::Segment& theirs = *device_segment_.as<link::Segment>();
  for (link::Record record; reader_.has_record(theirs); reader_.advance(record.size)) {
    insist(reader_.read(theirs, device_slot_, record), "the device writes well-formed records");
    listener(record.arrival.packet, record.arrival.payload);
  }
  reader_.release(own());
  if (const link::AckWord newest = device_acks_.newest(theirs); device_acks_.is_new(newest)) {
    device_acks_.take_until(newest, own(), theirs, [](link::AckWord /*ack*/) {});
  }
  if (theirs.wants_room != 0) signal();
}

// On the entry of one of the program's XRC targets, or on its twin on our own board.
void RingPeer::scribble_on_board(const Program& program, Input& input) {
  const std::uint32_t index = link::index_of(program.qp(input.below(Program::kQpCount)).qp->qp_num);
  link::BoardEntry& entry = device_.mailbox().board.at(index);
  if (input.one_in(2)) {
    link::BoardEntry& twin = mailbox_.mapping.as<link::Mailbox>()->board.at(index);
    for (std::size_t word = 0; word < twin.size(); ++word) twin.at(word) = entry.at(word).load();
    return;
  }
  twist_shared(entry.at(input.below(entry.size())), input);
  scribbled_.push_back(index);
}

void RingPeer::meddle(const Program& program, Input& input) {
  link::Mailbox& mailbox =
      input.one_in(2) ? device_.mailbox() : *mailbox_.mapping.as<link::Mailbox>();
  switch (input.below(11)) {
    case 0:
      is_deaf_ = !is_deaf_;
      break;
    case 1:
      twist_shared(own().consumed, input);
      break;
    case 2:
      twist_shared(*input.pick({&own().acks_consumed, &own().watched, &own().wants_room}), input);
      break;
    case 3:
      twist_shared(own().acks.at((acks_.written() + input.below(4) - 2) % link::kAckLogSize),
                   input);
      break;
    case 4:
      twist_shared(*input.pick({&mailbox.sleep, &mailbox.idle_cpu, &mailbox.announced_words}),
                   input);
      break;
    case 5:
      twist_shared(mailbox.announced.at(input.below(mailbox.announced.size())), input);
      break;
    case 6:
      scribble_on_board(program, input);
      break;
    case 7:  // Brings the end of the ring near.
      for (unsigned count = input.below(16); count > 0; --count) {
        new (writer_.next(own())) link::RecordHeader{.payload_size = link::kMaxPayload};
        writer_.publish(own(), link::record_size(false, link::kMaxPayload));
      }
      break;
    case 8:
      for (unsigned count = input.byte(); count > 0; --count) {
        acks_.append(own(), program.qp(count % Program::kQpCount).qp->qp_num, 0);
      }
      break;
    case 9:
      write_record({{{.operation = input.pick({Operation::kEventNotice, Operation::kSocketNotice,
                                               Operation::kTermsNotice, Operation::kDropNotice}),
                      .service = wire::Service::kXrc,
                      .dest_qp = input.pick({program.qp(0).qp->qp_num, wire::kManagementQp}),
                      .immediate = input.byte()}}},
                   input);
      break;
    default:
      hang_up();
  }
  signal();
}

}  // namespace verbena::fuzz
