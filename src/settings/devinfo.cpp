#include "settings/devinfo.h"

#include <infiniband/verbs.h>

#include <utility>

#include "core/parsing.h"
#include "settings/devinfo_line.h"
#include "settings/profile_parsing.h"
#include "settings/text_file.h"

namespace verbena {
namespace {

// Bits of device_cap_flags_ex that older headers lack.
constexpr std::uint64_t kDeviceFlushes = std::uint64_t{3} << 38;
constexpr std::uint64_t kDeviceWritesAtomically = std::uint64_t{1} << 40;

constexpr std::size_t kMaxPastedPorts = 4096;

// One port with its device's figures, or a device none of whose ports was pasted.
struct PastedPort {
  std::string device;
  std::string number;
  Profile profile;
  bool iwarp = false;
  bool active = false;
  bool typed_gids = false;

  [[nodiscard]] std::string label() const {
    return number.empty() ? device : device + ':' + number;
  }
};

class DevinfoReader {
 public:
  // `whole` is false if the paste may have stopped within this line.
  Result<void> read_line(std::string_view line, bool whole);
  std::vector<PastedPort> finish() { return std::move(ports_); }

 private:
  // False for a key that tells nothing.
  Result<bool> read_field(const DevinfoField& field, bool whole);
  void begin_device(std::string_view name);
  void begin_port(std::string_view number);
  Result<void> read_gid(const DevinfoField& field, bool whole);
  bool read_word_field(const DevinfoField& field);
  Result<bool> read_number_field(const DevinfoField& field);
  Result<void> read_figure(const FigureRule& rule, std::string_view value);
  PastedPort& port() { return ports_.back(); }
  Profile& profile() { return port().profile; }

  std::vector<PastedPort> ports_{1};
  PastedPort device_;  // As it was before its first port.
  std::string previous_key_;
  bool odp_ = false;  // With the next, what was listed since general_odp_caps.
  bool implicit_odp_ = false;
};

void DevinfoReader::begin_device(std::string_view name) {
  ports_.push_back({.device = std::string(name.substr(0, name.find_first_of(" \t")))});
  odp_ = implicit_odp_ = false;
}

void DevinfoReader::begin_port(std::string_view number) {
  if (port().number.empty()) {
    // The line about device memory is printed only if there is some.
    if (profile()[Figure::kOdp] && !profile()[Figure::kMaxDmSize]) {
      profile()[Figure::kMaxDmSize] = 0;
    }
    device_ = port();
  } else {
    ports_.push_back(device_);
  }
  port().number = number;
}

Result<void> DevinfoReader::read_line(std::string_view line, bool whole) {
  if (ports_.size() > kMaxPastedPorts) return fail(EINVAL, "more than {} ports", kMaxPastedPorts);
  const std::string plain = without_decoration(line);
  if (plain.ends_with("ODP_SUPPORT")) odp_ = true;
  if (plain.ends_with("ODP_SUPPORT_IMPLICIT")) implicit_odp_ = true;
  if (plain.ends_with("timestamp_mask not supported")) profile()[Figure::kTimestamps] = 0;
  for (const DevinfoField& field : fields_in(plain)) {
    Result<bool> known = read_field(field, whole);
    if (!known) return fail(EINVAL, "{}: {}", quote(field.key), known.error().reason);
    if (!*known) continue;
    previous_key_ = field.key;
    break;
  }
  return {};
}

Result<bool> DevinfoReader::read_field(const DevinfoField& field, bool whole) {
  const auto& [key, value] = field;
  if (key == "hca_id") {
    begin_device(value);
  } else if (key == "port") {
    if (!read_number(value, 1, 255)) return false;
    begin_port(value);
  } else if (key == "rc_odp_caps") {
    // Mellanox's old libibverbs has this list, but not the one before it.
    if (previous_key_ != "general_odp_caps") return false;
    profile()[Figure::kOdp] = odp_;
    profile()[Figure::kImplicitOdp] = implicit_odp_;
  } else if (key.starts_with("GID[")) {
    VERBENA_TRY(read_gid(field, whole));
  } else if (key != "general_odp_caps" && key != "max_ops" && !read_word_field(field)) {
    // Half a number is a number too. And tag matching has a max_sge of its own, after max_ops.
    if (!whole || (key == "max_sge" && previous_key_ == "max_ops")) return false;
    return read_number_field(field);
  }
  return true;
}

bool DevinfoReader::read_word_field(const DevinfoField& field) {
  const auto& [key, value] = field;
  if (key == "transport" && value.starts_with("iWARP")) {
    port().iwarp = true;
    profile()[Figure::kUc] = profile()[Figure::kUd] = 0;
  } else if (key == "state" && value.starts_with("PORT_ACTIVE")) {
    port().active = true;
  } else if (key == "link_layer" && !profile().link_layer) {
    if (value == "Ethernet") profile().link_layer = LinkLayer::kEthernet;
    if (value == "InfiniBand" || value == "IB") profile().link_layer = LinkLayer::kInfiniBand;
  } else if (key == "atomic_cap" && value.ends_with(')')) {
    profile()[Figure::kAtomics] = !value.starts_with("ATOMIC_NONE");
  } else {
    return false;
  }
  return true;
}

Result<bool> DevinfoReader::read_number_field(const DevinfoField& field) {
  const std::string_view key = field.key == "available device memory" ? "max_dm_size" : field.key;
  const auto rule = std::ranges::find(figure_rules(), key, &FigureRule::name);
  if (rule != figure_rules().end() && !rule->is_feature()) {
    VERBENA_TRY(read_figure(*rule, field.value));
    return true;
  }
  struct Bits {
    std::string_view key;
    std::uint64_t mask;
    Figure feature;
  };
  constexpr auto kBits = std::to_array<Bits>({
      {"device_cap_flags", IBV_DEVICE_XRC, Figure::kXrc},
      {"device_cap_flags", IBV_DEVICE_SRQ_RESIZE, Figure::kSrqResize},
      {"device_cap_flags", IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B,
       Figure::kMwType2},
      {"device_cap_flags_ex", kDeviceFlushes, Figure::kFlush},
      {"device_cap_flags_ex", kDeviceWritesAtomically, Figure::kAtomicWrite},
      {"completion timestamp_mask", ~std::uint64_t{0}, Figure::kTimestamps},
  });
  bool known = false;
  for (const Bits& bits : kBits) {
    if (bits.key != key) continue;
    Result<std::uint64_t> flags = leading_number(field.value);
    if (!flags) return pass_on(flags);
    profile()[bits.feature] = (*flags & bits.mask) != 0;
    known = true;
  }
  return known;
}

Result<void> DevinfoReader::read_figure(const FigureRule& rule, std::string_view value) {
  // Drivers say "no limit" with -1, and leave at 0 what they do not fill in.
  if (value == "-1" || value.starts_with("invalid")) return {};
  Result<std::uint64_t> number = leading_number(value);
  if (!number) return pass_on(number);
  if (*number == 0 && rule.least > 0) return {};
  VERBENA_TRY(parse_figure(rule, text("{}", *number)));
  std::optional<std::uint64_t>& figure = profile()[rule.figure];
  if (figure && figure != *number) {
    return fail(EINVAL, "it is {} here but was {} above; paste each device with its hca_id line",
                *number, *figure);
  }
  figure = *number;
  return {};
}

// Only the start of an address is read, since people blank out the rest.
Result<void> DevinfoReader::read_gid(const DevinfoField& field, bool whole) {
  if (port().iwarp || profile().link_layer == LinkLayer::kInfiniBand) return {};
  Result<std::uint64_t> index = leading_number(trim(field.key.substr(4, field.key.size() - 5)));
  if (!index) return pass_on(index);
  const std::string_view value = field.value;
  const bool typed = value.ends_with("v1") || value.ends_with("v2");
  constexpr std::size_t kFullAddress = 39;
  const bool old_version = !profile().gids.empty() && !port().typed_gids;
  const bool cut = !whole && !typed && !(old_version && value.size() == kFullAddress);
  if (cut) profile().caveat = "stops within its GID table";
  if (cut || *index >= kMaxGidSlots) return {};
  port().typed_gids = typed;

  GidSlot slot{GidSlot::Address::kIpv6, value.ends_with("v1")};
  if (value.starts_with("fe80")) slot.address = GidSlot::Address::kLinkLocal;
  if (value.starts_with("::ffff:") || value.starts_with("0000:0000:0000:0000:0000:ffff:")) {
    slot.address = GidSlot::Address::kIpv4;
  }
  std::vector<GidSlot>& gids = profile().gids;
  gids.resize(std::max<std::size_t>(gids.size(), *index + 1));
  gids[*index] = slot;
  // Old versions print no type, but an adapter that speaks both lists each address twice, v1 first.
  if (!typed && *index % 2 == 1 && gids[*index - 1] == slot) gids[*index - 1].roce_v1 = true;
  return {};
}

bool has_limits(const PastedPort& port) {
  return std::ranges::any_of(figure_rules(), [&](const FigureRule& rule) {
    // The short form of ibv_devinfo has the MTU too.
    return !rule.is_feature() && rule.figure != Figure::kActiveMtu && port.profile[rule.figure];
  });
}

Result<void> keep_chosen(std::vector<PastedPort>& ports, std::string_view choice) {
  std::vector<std::string> labels;
  for (const PastedPort& port : ports) {
    for (const std::string& label : {port.device, port.label()}) {
      if (std::ranges::count(labels, label) == 0) labels.push_back(label);
    }
  }
  VERBENA_TRY(find_word(choice, labels));
  std::erase_if(ports, [&](const PastedPort& port) {
    return port.device != choice && port.label() != choice;
  });
  return {};
}

// Every version of ibv_devinfo prints these, from the first to the last.
void note_gaps(Profile& profile) {
  using enum Figure;
  for (const Figure figure : {kMaxQp, kMaxSge, kMaxCqe, kMaxQpRdAtom, kMaxSrq, kMaxMsgSz}) {
    if (profile[figure]) continue;
    profile.caveat = text("is only part of ibv_devinfo -v: it has no {}", rule_of(figure).name);
    return;
  }
}

}  // namespace

Result<Profile> profile_from_devinfo(std::string_view saved, std::string_view path,
                                     std::string_view choice) {
  DevinfoReader reader;
  for (std::size_t line = 1; !saved.empty(); ++line) {
    const std::size_t end = std::min(saved.find('\n'), saved.size());
    if (Result<void> read = reader.read_line(saved.substr(0, end), end < saved.size()); !read) {
      return fail(EINVAL, "{}: {}", place_in_file(path, line), read.error().reason);
    }
    saved.remove_prefix(std::min(end + 1, saved.size()));
  }
  std::vector<PastedPort> ports = reader.finish();
  std::erase_if(ports, [](const PastedPort& port) { return !has_limits(port); });
  if (ports.empty()) {
    return fail(EINVAL, "{} has no limits such as max_qp; save the output of ibv_devinfo with -v",
                quote(path));
  }
  if (Result<void> kept = choice.empty() ? Result<void>() : keep_chosen(ports, choice); !kept) {
    return fail(EINVAL, "{}: {}", quote(path), kept.error().reason);
  }
  // Programs look for a port that is up.
  if (std::ranges::any_of(ports, &PastedPort::active)) {
    std::erase_if(ports, [](const PastedPort& port) { return !port.active; });
  }
  Profile& first = ports.front().profile;
  for (const PastedPort& port : ports) {
    const Profile& other = port.profile;
    if (other.figures == first.figures && other.link_layer == first.link_layer &&
        other.gids == first.gids) {
      continue;
    }
    return fail(EINVAL, "{} has ports that differ, {} and {}; choose one, as in {}", quote(path),
                quote(ports.front().label()), quote(port.label()),
                quote(text("{}:{}", path, port.label())));
  }
  note_gaps(first);
  return std::move(first);
}

}  // namespace verbena
