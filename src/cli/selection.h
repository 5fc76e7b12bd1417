// Which processes the user asked about: the operands are pids, and --fabric names a fabric.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/survey.h"

namespace verbena::cli {

class Selection {
 public:
  static Flag fabric_flag();
  static Result<Selection> from(const Invocation& invocation);

  [[nodiscard]] bool includes(const SurveyedProcess& process) const;
  // Fails if the survey lacks a process that was named.
  Result<void> check(const Survey& survey) const;

 private:
  std::vector<int> pids_;
  std::optional<std::string> fabric_;
};

}  // namespace verbena::cli
