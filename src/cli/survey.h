// Finding this user's processes that have the software device open. They take no part in it.
#pragma once

#include <string>
#include <vector>

#include "cli/subcommand.h"
#include "core/clock.h"
#include "stats/snapshot.h"

namespace verbena::cli {

struct SurveyedProcess {
  int pid = 0;
  std::string command;  // Printable ASCII.
  bool is_stopped = false;
  std::string network_namespace;
  std::uint64_t inode = 0;  // Of its statistics, which tells them from a successor's.
  stats::Snapshot snapshot;
};

class Survey {
 public:
  static Result<Survey> take();

  [[nodiscard]] Nanoseconds time() const { return time_; }
  [[nodiscard]] const std::vector<SurveyedProcess>& processes() const { return processes_; }
  // Of processes that were found, but could not be read.
  [[nodiscard]] const Words& troubles() const { return troubles_; }

  // The same one in this survey, or null.
  [[nodiscard]] const SurveyedProcess* find(const SurveyedProcess& process) const;
  [[nodiscard]] const stats::QpRecord* find(const SurveyedProcess& process,
                                            std::uint32_t slot) const;

  struct Peer {
    const SurveyedProcess* process = nullptr;  // Null if there is none.
    const stats::QpRecord* record = nullptr;
  };
  [[nodiscard]] Peer peer_of(const SurveyedProcess& process, const stats::QpRecord& record) const;

 private:
  void look_at(int pid);

  Nanoseconds time_ = 0;
  std::vector<SurveyedProcess> processes_;  // By pid.
  // From a QP's number to its process's index and its slot.
  std::multimap<std::uint32_t, std::pair<std::size_t, std::uint32_t>> numbers_;
  Words troubles_;
};

bool has_peer(const stats::QpRecord& record);

}  // namespace verbena::cli
