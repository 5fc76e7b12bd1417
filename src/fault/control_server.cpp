#include "fault/control_server.h"

#include <unistd.h>

#include "core/announce.h"
#include "core/explain.h"
#include "core/parsing.h"
#include "fault/control.h"
#include "fault/rule_set.h"

namespace verbena::fault {
namespace {

Result<std::string> carry_out(std::string_view request, int sender) {
  const std::string_view word = request.substr(0, request.find(' '));
  const std::string_view rest = trim(request.substr(word.size()));
  if (request == "list") return rules().list();
  if (word == "add") {
    return rules().add(rest).map([&](std::uint32_t id) {
      announce(text("fault {}: added by process {}", id, sender));
      return rules().list(id);
    });
  }
  if (word != "clear") return fail(EPROTO, "this version knows no request {}", quote(word));
  std::uint32_t id = 0;
  VERBENA_TRY(parse_number(rest, 0, std::numeric_limits<std::uint32_t>::max(), id));
  std::string cleared = rules().list(id);
  VERBENA_TRY(rules().clear(id));
  return cleared;
}

}  // namespace

Result<void> ControlServer::open(std::string_view fabric) {
  Result<Descriptor> made = Descriptor::adopt(
      socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), "create a Unix socket");
  if (!made) return pass_on(made);
  VERBENA_TRY(bind_control(made->get(), SocketName::of(fabric, getpid())));
  socket_ = std::move(*made);
  return {};
}

// One request a turn, so that a flood of them stops no traffic.
void ControlServer::serve() {
  const std::optional<ControlMessage> request = receive_control(socket_.get(), 2 * kMaxRuleLength);
  if (!request) return;
  if (const Result<void> own = check_own_user(request->credentials); !own) {
    explain({}, fail(EPERM, "ignored a fault request: {}", own.error().reason).value());
    return;
  }
  const Result<std::string> done = carry_out(request->text, request->credentials.pid);
  const std::string answer = done
                                 ? text("{}{}", kAccepted, *done)
                                 : text("{}{}\n{}", kRefused, VERBENA_VERSION, done.error().reason);
  (void)send_control(socket_.get(), request->sender, answer);  // It may have stopped waiting.
}

}  // namespace verbena::fault
