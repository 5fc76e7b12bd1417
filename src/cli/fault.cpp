// `verbena fault`: listing, adding and clearing the rules of running processes.
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdio>
#include <cstring>
#include <memory>
#include <set>

#include "cli/subcommand.h"
#include "core/clock.h"
#include "core/parsing.h"
#include "fault/control.h"
#include "fault/rule.h"

namespace verbena::cli {
namespace {

struct FaultTarget {
  unsigned pid;
  std::string fabric;
  auto operator<=>(const FaultTarget&) const = default;
};

// The processes of this user and network namespace that take requests.
Result<void> add_listening_processes(std::set<FaultTarget>& found) {
  const std::unique_ptr<FILE, int (*)(FILE*)> sockets(std::fopen("/proc/net/unix", "re"), fclose);
  if (!sockets) return fail_errno("read /proc/net/unix");
  const std::string prefix = " @" + fault::control_prefix();
  for (std::array<char, 512> line{}; std::fgets(line.data(), line.size(), sockets.get());) {
    std::string_view name = trim(line.data());
    if (name.find(prefix) == std::string_view::npos) continue;
    name.remove_prefix(name.find(prefix) + prefix.size());
    FaultTarget target{0, std::string(name.substr(0, name.find('/')))};
    name.remove_prefix(target.fabric.size());
    if (name.starts_with(fault::kControlInfix) &&
        parse_number(name.substr(fault::kControlInfix.size()), 1, INT_MAX, target.pid)) {
      found.insert(std::move(target));
    }
  }
  return {};
}

Result<std::vector<FaultTarget>> listening_processes() {
  // The kernel hands out the list a page at a time, and can skip a line if sockets close meanwhile.
  constexpr int kReadings = 2;
  std::set<FaultTarget> found;
  for (int reading = 0; reading < kReadings; ++reading) VERBENA_TRY(add_listening_processes(found));
  return std::vector(found.begin(), found.end());
}

Result<std::vector<FaultTarget>> chosen_processes(const Invocation& invocation) {
  Result<std::vector<FaultTarget>> all = listening_processes();
  if (!all) return all;
  const char* hint = "a process takes rules from its first QP until it closes the device";
  if (const std::optional<std::string> fabric = invocation.last("--fabric")) {
    std::erase_if(*all, [&](const FaultTarget& target) { return target.fabric != *fabric; });
    if (all->empty())
      return fail(ESRCH, "no process of yours is on fabric {}; {}", quote(*fabric), hint);
  }
  if (!invocation.has("--pid")) return all;
  std::vector<FaultTarget> chosen;
  for (const std::string& word : invocation.values("--pid")) {
    unsigned pid = 0;
    if (Result<void> read = parse_number(word, 1, INT_MAX, pid); !read)
      return fail(EINVAL, "--pid: {}", read.error().reason);
    const auto found = std::ranges::find(*all, pid, &FaultTarget::pid);
    if (found == all->end())
      return fail(ESRCH, "{} is no process of yours on a software device; {}", pid, hint);
    if (std::ranges::count(chosen, *found) == 0) chosen.push_back(*found);
  }
  return chosen;
}

Result<std::string> fault_request(const Invocation& invocation) {
  const Words& words = invocation.operands;
  const Words actions = {"list", "add", "clear"};
  const std::string action = words.empty() ? "list" : words.front();
  VERBENA_TRY(find_word(action, actions));
  if (action != "list" && !invocation.has("--pid") && !invocation.has("--fabric"))
    return fail(EINVAL, "fault {} needs --pid or --fabric; verbena ps lists both", action);
  if (action == "add") {
    std::string source;
    for (const std::string& word : std::span(words).subspan(1)) source += word + ' ';
    return fault::parse_rule(trim(source)).map([](const auto& rule) { return "add " + rule.text; });
  }
  const std::size_t most = action == "list" ? 1 : 2;
  if (words.size() > most) return fail(EINVAL, "{} is one word too many", quote(words[most]));
  if (action == "list") return "list";
  if (words.size() == 1) return "clear 0";
  return read_number(words[1], 1, UINT32_MAX).map([](auto id) { return text("clear {}", id); });
}

// Returns its lines.
Result<std::string> read_answer(std::string_view answer) {
  if (answer.starts_with(fault::kAccepted))
    return std::string(answer.substr(fault::kAccepted.size()));
  const std::size_t line_end = answer.find('\n');
  if (!answer.starts_with(fault::kRefused) || line_end == std::string_view::npos) {
    return fail(EPROTO, "Verbena {} cannot read its answer; use the command of its own build",
                VERBENA_VERSION);
  }
  const std::string_view version = answer.substr(0, line_end).substr(fault::kRefused.size());
  const std::string_view reason = trim(answer.substr(line_end + 1));
  if (version == VERBENA_VERSION) return fail(EINVAL, "{}", reason);
  return fail(EINVAL, "{} (the process has Verbena {}, and this is {})", reason, version,
              VERBENA_VERSION);
}

Result<std::string> ask_process(int socket, const FaultTarget& target, std::string_view request) {
  constexpr Nanoseconds kPatience = 5 * kSecond;
  constexpr std::size_t kLongestAnswer = 128 << 10;
  const auto name = fault::SocketName::of(target.fabric, static_cast<int>(target.pid));
  VERBENA_TRY(fault::send_control(socket, name, request));
  for (const Nanoseconds end = read_clock() + kPatience; read_clock() < end;) {
    pollfd readable{.fd = socket, .events = POLLIN};
    poll(&readable, 1, 100);
    const std::optional<fault::ControlMessage> answer =
        fault::receive_control(socket, kLongestAnswer);
    if (!answer || answer->sender.size != name.size ||
        std::memcmp(answer->sender.get(), name.get(), name.size) != 0) {
      continue;
    }
    VERBENA_TRY(check_own_user(answer->credentials));
    return read_answer(answer->text);
  }
  return fail(ETIMEDOUT, "no answer; if it is stopped, it will take the request when it continues");
}

Result<void> print_rules(unsigned pid, std::string_view lines, bool& has_heading) {
  std::string table;
  const auto add_row = [&](const auto& first, std::span<const std::string_view> rest) {
    table += text("{:>7} {:>4} {:>10}  {:<9}  {}\n", first, rest[0], rest[1], rest[2], rest[3]);
  };
  for (const std::string_view line : split_list(lines, "\n")) {
    const std::vector<std::string_view> fields = split_list(line, "\t");
    if (fields.size() < 4) continue;
    if (!std::exchange(has_heading, true))
      add_row("PID", std::to_array<std::string_view>({"ID", "FIRED", "STATE", "RULE"}));
    add_row(pid, fields);
  }
  return print(table);
}

Result<int> run_fault(const Invocation& invocation) {
  Result<std::string> request = fault_request(invocation);
  if (!request) return pass_on(request);
  Result<std::vector<FaultTarget>> targets = chosen_processes(invocation);
  if (!targets) return pass_on(targets);
  const int own = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);  // Until the command exits.
  if (own < 0) return fail_errno("create a Unix socket");
  VERBENA_TRY(fault::bind_control(own, {}));

  int status = 0;
  bool has_heading = false;
  for (const FaultTarget& target : *targets) {
    const Result<void> shown = ask_process(own, target, *request).and_then([&](const auto& lines) {
      return print_rules(target.pid, lines, has_heading);
    });
    if (!shown) status = complain(text("process {}: {}", target.pid, shown.error().reason));
  }
  return status;
}

}  // namespace

Subcommand fault_subcommand() {
  return {.name = "fault",
          .summary = "List, add and clear the fault rules of running processes",
          .operands = "[list | add RULE | clear [ID]]",
          .flags = {{"--pid", "PID", "This process; may be given several times"},
                    {"--fabric", "NAME", "Every process on this fabric"}},
          .run = run_fault,
          .footer = fault::language_summary()};
}

}  // namespace verbena::cli
