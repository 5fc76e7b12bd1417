#include "strict/finding.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>

#include "core/clock.h"
#include "core/config.h"
#include "core/descriptor.h"
#include "core/spin_lock.h"
#include "core/write_signals.h"
#include "stats/board.h"
#include "strict/rendering.h"

namespace verbena::strict {
namespace {

constinit SpinLock publishing_lock;  // For `symbols`.
constinit Symbols symbols;

// In one write wherever that is possible, so that the findings of several processes never mix.
Result<void> write_whole(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write_without_signal(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return fail_errno("write to it");
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return {};
}

// Opened each time: programs close descriptors that they do not know.
Result<void> append_to_report(const std::string& path, std::string_view line) {
  // A FIFO with no reader would block the open, but a slow reader is waited for.
  Result<Descriptor> file = Descriptor::adopt(
      open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0666),
      "open it");
  if (!file) return pass_on(file);
  fcntl(file->get(), F_SETFL, O_APPEND);
  return write_whole(file->get(), line);
}

void publish_one(const Finding& finding) {
  const Config& config = process_config();
  const bool is_printed = finding.severity == Severity::kError || !config.quiet;
  if (!is_printed && config.report.empty()) return;  // Reading symbols takes long.
  std::vector<DescribedCall> calls;
  for (const Call& call : {finding.call, finding.related}) {
    if (call.place != nullptr) calls.push_back({call.role, symbols.describe(call.place->stack)});
  }
  if (is_printed) (void)write_whole(STDERR_FILENO, as_text(finding, calls));
  if (config.report.empty()) return;
  if (Result<void> added = append_to_report(config.report, as_json(finding, calls)); !added) {
    explain({}, fail(added.error().code, "a finding is missing from --report {}: {}",
                     quote(config.report), added.error().reason)
                    .value());
  }
}

}  // namespace

void publish(std::span<const Finding> findings) noexcept {
  const int saved_errno = errno;
  const NoCancel no_cancel;
  // First, since the program may be killed while we read its symbols.
  for (const Finding& finding : findings) {
    stats::count(finding.severity == Severity::kError ? stats::Event::kStrictError
                                                      : stats::Event::kStrictWarning);
  }
  try {
    const Locked locked(publishing_lock);
    for (const Finding& finding : findings) publish_one(finding);
  } catch (const std::exception&) {
    report("--strict", ENOMEM, "out of memory while describing a finding");
  }
  errno = saved_errno;
}

// Not for ever: the holder may be this thread, under a signal handler that calls exit.
void wait_for_publishing() {
  const Nanoseconds deadline = read_clock() + 5 * kSecond;
  const timespec nap = to_timespec(kMillisecond);
  while (publishing_lock.is_held() && read_clock() < deadline) nanosleep(&nap, nullptr);
}

void reset_publishing_after_fork() {
  if (publishing_lock.is_held()) symbols = {};
  publishing_lock.reset();
}

}  // namespace verbena::strict
