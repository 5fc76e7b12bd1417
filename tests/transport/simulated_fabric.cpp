#include "simulated_fabric.h"

#include <gtest/gtest.h>

namespace verbena::simulation {
namespace {

constexpr unsigned kEveryRight = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE |
                                 IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

std::vector<ibv_wc_status> statuses_of(const std::vector<ibv_wc>& completions) {
  std::vector<ibv_wc_status> statuses(completions.size());
  std::ranges::transform(completions, statuses.begin(), &ibv_wc::status);
  return statuses;
}

}  // namespace

SimulatedQp::SimulatedQp(SimulatedFabric& fabric, std::uint32_t number, std::uint32_t peer_number)
    : memory(fabric.settings_.memory_size, '\0'), fabric_(fabric), keys_(number) {
  const Settings& settings = fabric.settings_;
  key_ = keys_
             .add_region({this, 0, memory.size(), reinterpret_cast<std::uintptr_t>(memory.data()),
                          kEveryRight})
             .value();
  EXPECT_TRUE(receives_.allocate(kQueueDepth, kMaxPieces, this, nullptr, Kind::kQueuePair));
  EXPECT_TRUE(endpoint_.requester().queue().allocate(
      {.max_send_wr = kQueueDepth, .max_send_sge = kMaxPieces, .max_inline_data = kMaxInline},
      false, nullptr));
  endpoint_.connection() = {.service = settings.service,
                            .mtu_shift = std::countr_zero(kMtu),
                            .timeout = 10,
                            .retry_count = settings.retry_count,
                            .rnr_retry = settings.rnr_retry,
                            .min_rnr_timer = 12,
                            .max_reads_out = settings.max_reads,
                            .max_reads_in = settings.max_reads,
                            .qp_number = number,
                            .dest_qp = peer_number,
                            .access = kEveryRight,
                            .domain = this};
  endpoint_.responder().set_max_receive_sge(kMaxPieces);
  endpoint_.responder().start(settings.first_psn);
  endpoint_.requester().start(settings.first_psn);
  endpoint_.enter(IBV_QPS_RTS);
}

std::vector<ibv_sge> SimulatedQp::entries_for(const std::vector<Piece>& pieces) const {
  std::vector<ibv_sge> entries(pieces.size());
  std::ranges::transform(pieces, entries.begin(), [&](const Piece& piece) {
    return ibv_sge{piece.offset, piece.length, key_};
  });
  return entries;
}

void SimulatedQp::post(const Request& request) {
  ASSERT_TRUE(can_post());
  const Opcode& opcode = kOpcodes[request.opcode];
  const bool is_inline = (request.flags & IBV_SEND_INLINE) != 0;
  std::vector<ibv_sge> entries = entries_for(request.local);
  std::uint64_t length = 0;
  for (ibv_sge& entry : entries) {
    length += entry.length;
    if (is_inline) entry.addr += reinterpret_cast<std::uintptr_t>(memory.data());
    if (request.wrong_lkey) entry.lkey ^= 1;
  }
  const SimulatedQp& target = opcode.operation == Operation::kNone ? *this : fabric_.peer_of(*this);
  const std::uint32_t rkey = target.key_ ^ (request.wrong_rkey ? 1 : 0);
  ibv_send_wr wr{.wr_id = requests_posted_++, .send_flags = request.flags};
  wr.imm_data = request.immediate;
  if (wire::is_atomic(opcode.operation)) {
    wr.wr.atomic = {request.remote, request.compare_add, request.swap, rkey};
  } else {
    wr.wr.rdma = {request.remote, rkey};
  }
  transport::SendQueue& queue = endpoint_.requester().queue();
  const SendRequest checked{wr, request.opcode, opcode, entries, length, is_inline};
  const auto send = [&](std::size_t size, const std::byte* bytes, auto packet) {
    std::byte* room = size <= max_payload() ? reserve(packet(), nullptr, size) : nullptr;
    if (room == nullptr) return false;
    std::copy_n(bytes, size, room);
    commit();
    return true;
  };
  const bool is_steady = may_take_shortcut() && Shortcuts::is_sender_steady(*this);
  const bool is_simple = wire::is_message(opcode.operation) && entries.size() == 1;
  if (is_steady && is_simple && may_take_shortcut() &&
      Shortcuts::send_and_queue(*this, checked, false, send)) {
    ++shortcuts_taken;
    return;
  }
  queue.stage(checked, false);
  queue.commit();
  if (is_steady && Shortcuts::send_next(*this, send)) {
    ++shortcuts_taken;
  } else {
    endpoint_.transmit();
  }
}

// With a seed, now one way and now the other, so that each must cope with what the other leaves.
bool SimulatedQp::may_take_shortcut() {
  const Settings& settings = fabric_.settings_;
  return settings.lossless && settings.service == wire::Service::kRc && !link_is_full &&
         (settings.seed == 0 || fabric_.chance(70));
}

bool SimulatedQp::receive(const wire::Arrival& arrival) {
  static constexpr std::byte kNothing{};  // In a link, even an empty payload is somewhere.
  const auto payload = arrival.payload.empty() ? std::span(&kNothing, 0) : arrival.payload;
  if (may_take_shortcut() && Shortcuts::is_receiver_steady(*this) &&
      Shortcuts::receive(*this, arrival.packet, payload, [&](std::uint32_t psn) {
        EXPECT_TRUE(acknowledge(psn));
      }) == transport::Shortcut::kTaken) {
    ++shortcuts_taken;
    return true;
  }
  return endpoint_.receive(arrival);
}

void SimulatedQp::receive_ack(std::uint32_t psn) {
  if (may_take_shortcut() && Shortcuts::is_sender_steady(*this) &&
      Shortcuts::receive_ack(*this, psn)) {
    ++shortcuts_taken;
  } else {
    endpoint_.receive_ack(psn);
  }
}

void SimulatedQp::post_receive(const std::vector<Piece>& pieces) {
  ASSERT_TRUE(can_post_receive());
  std::vector<ibv_sge> entries = entries_for(pieces);
  receives_.stage(receive_offsets_.size(), entries);
  receives_.commit();
  receive_offsets_.push_back(pieces.empty() ? 0 : pieces[0].offset);
}

void SimulatedQp::post_send(std::string_view text) {
  const std::uint64_t offset =
      memory.size() / 2 + std::exchange(text_used_, text_used_ + text.size());
  text.copy(&memory[offset], text.size());
  post({.local = {{offset, static_cast<std::uint32_t>(text.size())}}});
}

void SimulatedQp::post_receives(unsigned count, std::uint32_t size) {
  for (; count > 0; --count, next_buffer_ += size) post_receive({{next_buffer_, size}});
}

std::vector<std::string> SimulatedQp::messages() const {
  std::vector<std::string> texts;
  for (const ibv_wc& completion : receive_completions) {
    if (completion.status != IBV_WC_SUCCESS) continue;
    texts.push_back(memory.substr(receive_offsets_[completion.wr_id], completion.byte_len));
  }
  return texts;
}

std::vector<ibv_wc_status> SimulatedQp::completion_statuses() const {
  return statuses_of(send_completions);
}

std::vector<ibv_wc_status> SimulatedQp::receive_statuses() const {
  return statuses_of(receive_completions);
}

std::uint64_t SimulatedQp::word(std::uint64_t offset) const {
  std::uint64_t value = 0;
  std::memcpy(&value, &memory[offset], sizeof value);
  return value;
}

std::byte* SimulatedQp::reserve(const wire::Packet& packet, const wire::Routing* /*routing*/,
                                std::size_t size) {
  if (link_is_full) return nullptr;
  if (fabric_.chance(fabric_.settings_.weather.no_room)) {
    link_is_full = true;
    fabric_.future_.insert(
        {now() + fabric_.random(5 * kLatency), {SimulatedFabric::Happening::What::kRoom, this}});
    return nullptr;
  }
  reserved_ = packet;
  reserved_payload_.reserve(1);  // Even an empty payload's room must not be null.
  reserved_payload_.assign(size, std::byte{0xee});
  return reserved_payload_.data();
}

void SimulatedQp::commit() { fabric_.carry(*this, reserved_, reserved_payload_); }

std::size_t SimulatedQp::max_payload() {
  const Settings& settings = fabric_.settings_;
  return kMtu * (settings.seed == 0 ? settings.mtus_per_packet
                                    : 1 + fabric_.random(settings.mtus_per_packet));
}

bool SimulatedQp::acknowledge(std::uint32_t psn) {
  if (!is_lossless() || link_is_full) return false;
  if (fabric_.settings_.weather.lose != 0) {
    fabric_.carry(*this, endpoint_.responder().acknowledgement(wire::kAck, psn), {});
    return true;
  }
  fabric_.future_.insert(
      {now() + kLatency,
       {SimulatedFabric::Happening::What::kBareAck, &fabric_.peer_of(*this), {.psn = psn}}});
  return true;
}

bool SimulatedQp::is_lossless() const { return fabric_.settings_.lossless; }

transport::Congestion* SimulatedQp::congestion() {
  return fabric_.settings_.windowed ? &congestion_ : nullptr;
}

void SimulatedQp::notify_drop(const wire::Packet& notice) {
  if (is_lossless()) fabric_.launch(*this, notice, {});
}

bool SimulatedQp::claim_receive(const wire::Routing* /*routing*/,
                                transport::ClaimedReceive& receive) {
  return use_receive(receive.copier());
}

bool SimulatedQp::may_wait_for_receive() {
  return fabric_.chance(fabric_.settings_.weather.wait_for_receive);
}

bool SimulatedQp::complete_send(const ibv_wc& completion, std::uint32_t slots) {
  send_completions.push_back(completion);
  endpoint_.requester().queue().released() += slots;
  return true;
}

bool SimulatedQp::complete_receive(const ibv_wc& completion, std::uint32_t /*srq_number*/,
                                   bool /*solicited*/) {
  receive_completions.push_back(completion);
  ++receives_.released();
  return true;
}

std::uint32_t SimulatedQp::explain(const Error& error) {
  reasons.push_back(error.reason);
  return static_cast<std::uint32_t>(reasons.size());
}

Nanoseconds SimulatedQp::now() const { return fabric_.now(); }

void SimulatedQp::wake_at(Nanoseconds time) {
  ++timers_set;
  // Needless calls do no harm, but each would set another timer, so one is kept for each time.
  const auto [first, end] = fabric_.future_.equal_range(time);
  if (std::any_of(first, end, [&](const auto& each) {
        return each.second.what == SimulatedFabric::Happening::What::kTimer &&
               each.second.at == this;
      })) {
    return;
  }
  fabric_.future_.insert({time, {SimulatedFabric::Happening::What::kTimer, this}});
}

SimulatedFabric::SimulatedFabric(const Settings& settings)
    : settings_(settings), random_(settings.seed), pair_{{{*this, 0xa, 0xb}, {*this, 0xb, 0xa}}} {}

void SimulatedFabric::script(Operation operation, unsigned skip, unsigned copies,
                             Nanoseconds delay) {
  scripted_[{operation, counts_[operation] + skip}] = {copies, delay};
}

void SimulatedFabric::make_room(SimulatedQp& sender) {
  future_.insert({now_, {Happening::What::kRoom, &sender}});
}

SimulatedFabric::Fate SimulatedFabric::fate_of(const wire::Packet& packet) {
  const auto scripted = scripted_.find({packet.operation, counts_[packet.operation]++});
  if (scripted != scripted_.end()) return scripted->second;
  if (packet.operation == Operation::kDropNotice) return {1, 0};
  const Weather& weather = settings_.weather;
  const auto jitter = [&] { return Nanoseconds{random(20 * kLatency)}; };
  if (chance(weather.repeat)) return {2, chance(10) ? kTimeout + jitter() : jitter()};

  // Bad luck without end would rightly exhaust the retries, so each PSN has its share.
  constexpr unsigned kMostHarm = 2;
  unsigned& harm = harm_done_[{packet.dest_qp, packet.operation, packet.psn}];
  Fate fate{1, 0};
  if (harm == kMostHarm) return fate;
  if (chance(weather.lose)) {
    fate.copies = 0;
  } else if (chance(weather.reorder)) {
    fate.delay = jitter();
  } else if (chance(weather.outlast_timeout)) {
    fate.delay = kTimeout + jitter();
  } else {
    return fate;
  }
  ++harm;
  return fate;
}

SimulatedFabric::Fate SimulatedFabric::launch(const SimulatedQp& from, const wire::Packet& packet,
                                              const std::vector<std::byte>& payload) {
  sent_.push_back(packet);
  const Fate fate = fate_of(packet);
  for (unsigned copy = 1; copy <= fate.copies; ++copy) {
    future_.insert({now_ + kLatency + (copy == fate.copies ? fate.delay : 0),
                    {Happening::What::kPacket, &peer_of(from), packet, payload}});
  }
  return fate;
}

// On a lossless link the requester is told, as by fault rules, of each packet that is lost or held,
// and of each that passes a held one.
void SimulatedFabric::carry(SimulatedQp& from, const wire::Packet& packet,
                            const std::vector<std::byte>& payload) {
  const Fate fate = launch(from, packet, payload);
  if (!settings_.lossless) return;
  Nanoseconds& held_until = held_until_[&from];
  held_until = std::max(held_until, now_ + fate.delay);
  if (fate.copies != 0 && held_until == now_) return;
  const wire::Packet notice = transport::drop_notice(0, packet.psn, wire::DropCause::kFault, 0);
  if (wire::is_request(packet.operation)) {
    future_.insert({now_, {Happening::What::kPacket, &from, notice}});
  } else {
    launch(from, notice, {});
  }
}

bool SimulatedFabric::step() {
  if (future_.empty()) return false;
  auto next = future_.extract(future_.begin());
  now_ = next.key();
  const Happening& happening = next.mapped();
  transport::Endpoint<SimulatedQp>& endpoint = happening.at->endpoint();
  switch (happening.what) {
    case Happening::What::kPacket:
      if (!happening.at->receive(
              {happening.packet, endpoint.connection().dest_qp, nullptr, happening.payload})) {
        future_.insert(future_.begin(), std::move(next));
      }
      break;
    case Happening::What::kBareAck:
      happening.at->receive_ack(happening.packet.psn);
      break;
    case Happening::What::kRoom:
      happening.at->link_is_full = false;
      endpoint.transmit();
      break;
    case Happening::What::kTimer:
      endpoint.on_timer();
      break;
  }
  return true;
}

void SimulatedFabric::run_for(Nanoseconds duration) {
  const Nanoseconds end = now_ + duration;
  while (!future_.empty() && future_.begin()->first <= end) step();
  now_ = end;
}

void SimulatedFabric::run_until_idle() {
  for (int steps = 0; step(); ++steps) ASSERT_LT(steps, 100'000) << "the fabric never falls quiet";
}

std::vector<wire::Packet> SimulatedFabric::sent(Operation operation) const {
  std::vector<wire::Packet> packets;
  std::ranges::copy_if(sent_, std::back_inserter(packets),
                       [&](const wire::Packet& packet) { return packet.operation == operation; });
  return packets;
}

std::vector<std::uint32_t> SimulatedFabric::psns_sent(Operation operation) const {
  std::vector<std::uint32_t> psns;
  for (const wire::Packet& packet : sent(operation)) psns.push_back(packet.psn);
  return psns;
}

}  // namespace verbena::simulation
