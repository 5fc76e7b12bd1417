#include "core/explain.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>

#include "core/announce.h"
#include "core/clock.h"
#include "core/descriptor.h"
#include "core/spin_lock.h"
#include "core/write_signals.h"

namespace verbena {
namespace {

// Fixed in size, so that running out of memory can be explained too.
class Line {
 public:
  Line& operator<<(std::string_view part) {
    const std::size_t taken = std::min(part.size(), bytes_.size() - 1 - size_);
    std::memcpy(bytes_.data() + size_, part.data(), taken);
    size_ += taken;
    bytes_[size_] = '\0';
    return *this;
  }
  [[nodiscard]] std::string_view view() const { return {bytes_.data(), size_}; }
  [[nodiscard]] const char* c_str() const { return bytes_.data(); }

 private:
  std::array<char, 504> bytes_{};
  std::size_t size_ = 0;
};

// Each site may print a burst, and after that one line now and then.
constexpr unsigned kBurst = 5;
constexpr Nanoseconds kRepeatInterval = 5 * kSecond;

struct Repeats {
  const char* verb = nullptr;
  const char* site = nullptr;
  unsigned printed = 0;
  unsigned skipped = 0;
  Nanoseconds last_printed = 0;
};

struct Ticket {
  std::uint32_t number = 0;
  Line line;
};

struct HeldReason {
  bool ever_created = false;
  Line line;
};

struct Explanations {
  SpinLock lock;  // A leaf: nothing is taken under it.
  std::array<Repeats, 512> repeats{};
  std::array<Ticket, 64> tickets{};
  std::uint32_t last_ticket = 0;
  std::array<HeldReason, static_cast<std::size_t>(Kind::kCount)> held{};
};

constinit Explanations explanations;
constinit std::atomic<bool> be_quiet{false};
constinit std::atomic<ReasonObserver> reason_observer{nullptr};
constinit thread_local Line thread_error;

// One write, so that lines never mix.
void print_line(std::string_view body, std::string_view suffix = {}) {
  if (be_quiet.load(std::memory_order_relaxed)) return;
  std::array<char, 640> bytes{};
  char* end = bytes.data();
  for (const std::string_view part : {{"verbena: "}, body, suffix, std::string_view("\n")}) {
    end = std::ranges::copy(part, end).out;
  }
  write_without_signal(STDERR_FILENO, bytes.data(), end - bytes.data());
}

Repeats& repeats_of(const char* verb, const char* site) {
  auto& table = explanations.repeats;
  const auto hash = reinterpret_cast<std::uintptr_t>(verb) ^ reinterpret_cast<std::uintptr_t>(site);
  for (std::size_t step = 0; step < table.size(); ++step) {
    Repeats& entry = table[(hash + step) % table.size()];
    if (entry.site == nullptr) entry = {.verb = verb, .site = site};
    if (entry.site == site && entry.verb == verb) return entry;
  }
  return table.front();
}

void print_unless_repeated(const char* verb, const char* site, const Line& line,
                           Subject subject = {}) {
  if (const ReasonObserver observer = reason_observer.load()) observer(subject, line.view());
  std::array<char, 64> suffix{};
  {
    const Locked locked(explanations.lock);
    Repeats& repeats = repeats_of(verb, site);
    const Nanoseconds now = read_clock();
    if (repeats.printed >= kBurst && now - repeats.last_printed < kRepeatInterval) {
      ++repeats.skipped;
      return;
    }
    if (repeats.skipped > 0) {
      (void)snprintf(suffix.data(), suffix.size(), " (and %u more like it)", repeats.skipped);
    } else if (repeats.printed + 1 == kBurst) {
      (void)snprintf(suffix.data(), suffix.size(), " (repeats are now rate-limited)");
    }
    repeats = {verb, site, std::min(repeats.printed + 1, kBurst), 0, now};
  }
  print_line(line.view(), suffix.data());
}

void append(Line& line, Subject subject) {
  constexpr std::array<const char*, static_cast<std::size_t>(Kind::kCount)> kNames = {
      "",   "device", "pd",      "td", "xrcd", "mr", "mw",
      "dm", "buffer", "channel", "cq", "srq",  "qp", "ah"};
  if (subject.name != nullptr) {
    line << subject.name;
    return;
  }
  std::array<char, 16> number{};
  (void)snprintf(number.data(), number.size(), " 0x%x", subject.number);
  line << kNames[static_cast<std::size_t>(subject.kind)] << number.data();
}

void hold_until_exit(Kind kind, Voice voice, const Line& line) {
  const Locked locked(explanations.lock);
  HeldReason& held = explanations.held[static_cast<std::size_t>(kind)];
  if (voice == Voice::kUnlessCreatedLater || !held.ever_created) held.line = line;
}

[[gnu::destructor]] void print_held_reasons() {
  for (const HeldReason& held : explanations.held) {
    if (!held.line.view().empty()) print_line(held.line.view());
  }
}

}  // namespace

std::string describe(Subject subject) {
  Line line;
  append(line, subject);
  return std::string(line.view());
}

void set_quiet(bool quiet) { be_quiet.store(quiet, std::memory_order_relaxed); }

int report(const char* verb, Subject subject, const Error& error, Kind creating) noexcept {
  Line line;
  line << verb;
  if (subject.kind != Kind::kNone) {
    append(line << "(", subject);
    line << ")";
  }
  line << ": " << error.reason;
  thread_error = line;
  if (error.voice != Voice::kNever) {
    if (error.voice == Voice::kNow || creating == Kind::kNone) {
      print_unless_repeated(verb, error.site, line, subject);
    } else {
      hold_until_exit(creating, error.voice, line);
    }
  }
  errno = error.code;
  return error.code;
}

int report(const char* verb, int code, const char* reason) noexcept {
  thread_error = Line() << verb << ": " << reason;
  print_unless_repeated(verb, reason, thread_error);
  errno = code;
  return code;
}

void announce(std::string_view line) noexcept {
  const int saved_errno = errno;
  print_line((Line() << line).view());
  errno = saved_errno;
}

void note_created(Kind kind) {
  const Locked locked(explanations.lock);
  HeldReason& held = explanations.held[static_cast<std::size_t>(kind)];
  held.ever_created = true;
  if (!held.line.view().empty()) held.line = {};
}

std::uint32_t explain(Subject subject, const Error& error) noexcept {
  const int saved_errno = errno;
  Line line;
  if (subject.kind != Kind::kNone) {
    append(line, subject);
    line << ": ";
  }
  line << error.reason;
  if (error.voice != Voice::kNever) print_unless_repeated(nullptr, error.site, line, subject);
  errno = saved_errno;

  const Locked locked(explanations.lock);
  const std::uint32_t number = std::max(explanations.last_ticket + 1, 1U);
  explanations.last_ticket = number;
  explanations.tickets[number % explanations.tickets.size()] = {number, line};
  return number;
}

void recall(std::uint32_t ticket) noexcept {
  if (ticket == 0) return;
  const Locked locked(explanations.lock);
  const Ticket& kept = explanations.tickets[ticket % explanations.tickets.size()];
  thread_error = kept.number == ticket
                     ? kept.line
                     : Line() << "a request failed, and later failures have displaced its reason";
}

const char* last_error() noexcept { return thread_error.c_str(); }

void observe_reasons(ReasonObserver observer) { reason_observer.store(observer); }

void reset_explanations_after_fork() {
  explanations.lock.reset();
  for (HeldReason& held : explanations.held) held.line = {};  // They are the parent's to print.
}

}  // namespace verbena
