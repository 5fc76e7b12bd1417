// One rule in a process: which occasions it selects, and on which of them it fires.
#pragma once

#include "fault/rule.h"

namespace verbena::fault {

// As much as is known of where something happens.
struct Place {
  std::string_view device;
  std::uint32_t qp_ordinal = 0;
  std::uint32_t qp_number = 0;
};

struct Occasion {
  Stage stage;
  Place place;
  std::optional<Op> op = {};
  std::string_view verb = {};
  // Stands for this occasion alone, in a way that is the same in every run whatever the timing of
  // other QPs and of retries. With 0, the rule's own count does.
  std::uint64_t identity = 0;
};

class RunningRule {
 public:
  RunningRule(std::uint32_t id, Rule rule, std::uint64_t seed);

  [[nodiscard]] std::uint32_t id() const { return id_; }
  [[nodiscard]] const Rule& rule() const { return rule_; }
  [[nodiscard]] std::uint64_t times_fired() const { return fired_ever_; }
  // "fault 2 (drop,nth=3)".
  [[nodiscard]] std::string label() const;
  [[nodiscard]] const char* state_name() const;

  void start();
  void stop() { running_ = false; }
  // A forked child is another process, with counts and a clock of its own.
  void start_in_child();

  [[nodiscard]] bool is_live() const { return running_ && for_this_process_ && !is_spent(); }
  [[nodiscard]] bool selects(const Place& place) const;
  // Counts the occasion if the rule selects it.
  [[nodiscard]] bool fires_on(const Occasion& occasion);
  // For Stage::kTime.
  [[nodiscard]] Nanoseconds due_time() const { return started_ + rule_.wait; }
  void note_fired();

 private:
  void check_process();
  [[nodiscard]] bool is_spent() const {
    return fired_ >= (rule_.stage == Stage::kTime ? 1 : rule_.times);
  }
  [[nodiscard]] bool is_in_force() const;

  std::uint32_t id_;
  Rule rule_;
  std::uint64_t dice_;
  bool running_ = false;
  bool for_this_process_ = false;
  Nanoseconds started_ = 0;
  std::uint64_t seen_ = 0;  // These two since it started.
  std::uint64_t fired_ = 0;
  std::uint64_t fired_ever_ = 0;
};

}  // namespace verbena::fault
