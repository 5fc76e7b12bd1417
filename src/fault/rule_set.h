// The rules of this process: what they have counted, and what they have done to its devices.
#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <vector>

#include "core/spin_lock.h"
#include "fault/in_use.h"
#include "fault/rule.h"
#include "fault/running_rule.h"

namespace verbena::fault {

// What the rules that fired on one occasion ask for.
struct Verdict {
  unsigned effects = 0;  // A set of bit(Effect).
  Nanoseconds delay = 0;
  Nanoseconds pause = 0;  // Of an effect other than kDelay.
  int code = 0;
  std::string cause;  // "fault 2 (drop,nth=3)".

  explicit operator bool() const { return effects != 0; }
  [[nodiscard]] bool has(Effect effect) const { return (effects & bit(effect)) != 0; }
  // Whoever carries it out says so, as "<cause>: <what>". No line is ever left out as a repeat.
  void log(std::string_view what) const;
};

struct PortCondition {
  bool down = false;
  bool gid_withdrawn = false;              // Until the port is up again.
  std::optional<std::uint32_t> gid_index;  // Where it has come back.
  bool operator==(const PortCondition&) const = default;
};

// An open device, told under the rules' lock of what befalls it.
class Victim {
 public:
  virtual void port_changed(const PortCondition& before, const PortCondition& now) = 0;
  virtual void fail_for_good() = 0;

 protected:
  ~Victim() = default;
};

// Whoever can call RuleSet::advance() later. It too is called under the rules' lock.
class Alarm {
 public:
  virtual void wake_at(Nanoseconds deadline) = 0;
  // Once in_use() is true, and before the rule can act.
  virtual void expect_rule() = 0;

 protected:
  ~Alarm() = default;
};

struct DeviceFacts {
  std::string name;
  bool is_software = false;
  std::uint32_t gid_indexes = 0;  // To how many places its GID can move.
};

// Its lock is taken after a link's send lock, and before an event queue's or the timers'.
class RuleSet {
 public:
  static constexpr std::size_t kMaxRules = 256;
  enum class State : std::uint8_t { kRunning, kStopped };

  // The first call that succeeds adds the process's own rules, and later ones do nothing.
  Result<void> load(std::span<const std::string> rules, std::uint64_t seed,
                    std::vector<DeviceFacts> devices);

  // Returns the rule's number. They count from 1, and none is used twice.
  Result<std::uint32_t> add(std::string_view source, State state = State::kRunning);
  // Starting sets its counts and its clock back to 0.
  Result<void> set_state(std::uint32_t id, State state);
  // 0 stands for all.
  Result<void> clear(std::uint32_t id);
  Result<std::uint64_t> times_fired(std::uint32_t id);
  // A line for that rule or for each: its number, times fired, state and text, between tabs.
  std::string list(std::uint32_t id = 0);

  // Counts the occasion for every rule that selects it. Faults of packets add up; of the others,
  // the first to fire is the only one. Those of a device are carried out and logged here.
  Verdict judge(const Occasion& occasion);
  // The stages at which some rule selects this QP, as a set of bit(Stage).
  unsigned stages_of(const Place& place);
  [[nodiscard]] bool watches(Stage stage) const {
    return (stages_.load(std::memory_order_relaxed) & bit(stage)) != 0;
  }
  // Changes whenever stages_of() or a device's condition may have.
  [[nodiscard]] std::uint32_t generation() const { return generation_.load(); }
  std::uint32_t next_qp_ordinal() { return ++qp_count_; }

  // --- Devices and time: rule_set_devices.cpp. ---
  PortCondition port_of(std::string_view device);
  // `context` names the victim for has_failed().
  void enrol(Victim& victim, const void* context, std::string_view device);
  void withdraw(Victim& victim);
  bool has_failed(const void* context);
  [[nodiscard]] bool has_any_failed() const { return any_failed_; }
  void set_alarm(Alarm* alarm);
  // Does what has fallen due.
  void advance();

  // Round a fork.
  void freeze() { lock_.lock(); }
  void thaw(bool in_child);

 private:
  struct Outage {
    const RunningRule* rule;
    std::string device;  // Empty for all.
    Nanoseconds end;
  };
  struct Enrolment {
    Victim* victim;
    const void* context;
    std::string device;
    PortCondition port;  // As it was last told.
    bool failed = false;
  };

  [[nodiscard]] Result<Rule> parse_for_here(std::string_view source) const;
  std::uint32_t insert(Rule rule, State state);
  Result<RunningRule*> find(std::uint32_t id);
  void note_change();

  [[nodiscard]] PortCondition condition_of(std::string_view device) const;
  void strike_device(const RunningRule& running, std::string_view device);
  template <class Ends>
  void end_outages(Ends ends);
  void end_outages_of(const RunningRule& running);
  void tell_victims();
  void run_clock();

  std::atomic<std::uint32_t> generation_{0};
  std::atomic<unsigned> stages_{0};  // Of the running rules that apply to this process.
  std::atomic<std::uint32_t> qp_count_{0};
  std::atomic<bool> any_failed_{false};

  alignas(kCacheLine) SpinLock lock_;  // For the rest.
  bool loaded_ = false;
  std::uint64_t seed_ = 0;
  std::uint32_t last_id_ = 0;
  std::vector<DeviceFacts> devices_;
  std::vector<std::unique_ptr<RunningRule>> rules_;
  std::vector<Outage> outages_;
  std::vector<std::pair<std::string, std::uint32_t>> moved_gids_;  // The latest last.
  std::vector<Enrolment> victims_;
  Alarm* alarm_ = nullptr;
};

// The one set of this process. It is never destroyed.
RuleSet& rules();

}  // namespace verbena::fault
