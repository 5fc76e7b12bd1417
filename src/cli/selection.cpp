#include "cli/selection.h"

#include <algorithm>
#include <climits>

#include "core/parsing.h"

namespace verbena::cli {

Flag Selection::fabric_flag() { return {"--fabric", "NAME", "Show only this fabric"}; }

Result<Selection> Selection::from(const Invocation& invocation) {
  Selection selection;
  selection.fabric_ = invocation.last("--fabric");
  for (const std::string& operand : invocation.operands) {
    const Result<std::uint64_t> pid = read_number(operand, 1, INT_MAX);
    if (!pid) return fail(EINVAL, "{} is not a process id", quote(operand));
    selection.pids_.push_back(static_cast<int>(*pid));
  }
  return selection;
}

bool Selection::includes(const SurveyedProcess& process) const {
  return (!fabric_ || *fabric_ == process.snapshot.fabric) &&
         (pids_.empty() || std::ranges::count(pids_, process.pid) != 0);
}

Result<void> Selection::check(const Survey& survey) const {
  for (const int pid : pids_) {
    if (std::ranges::count(survey.processes(), pid, &SurveyedProcess::pid) != 0) continue;
    return fail(ESRCH, "no process {} of yours has the software device open", pid);
  }
  return {};
}

}  // namespace verbena::cli
