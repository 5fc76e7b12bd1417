#include "cli/survey.h"

#include <dirent.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <memory>

#include "core/descriptor.h"
#include "core/parsing.h"

namespace verbena::cli {
namespace {

std::vector<int> numbered_entries(const std::string& path) {
  std::vector<int> numbers;
  const std::unique_ptr<DIR, int (*)(DIR*)> directory(opendir(path.c_str()), closedir);
  if (directory == nullptr) return numbers;
  while (const dirent* entry = readdir(directory.get())) {  // NOLINT(concurrency-mt-unsafe)
    if (const Result<std::uint64_t> number = read_number(entry->d_name, 0, INT_MAX)) {
      numbers.push_back(static_cast<int>(*number));
    }
  }
  std::ranges::sort(numbers);
  return numbers;
}

std::string link_target(const std::string& path) {
  std::string target(128, '\0');
  target.resize(std::max<ssize_t>(readlink(path.c_str(), target.data(), target.size()), 0));
  return target;
}

Result<Descriptor> open_without_waiting(const std::string& path) {
  return Descriptor::adopt(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY),
                           "open its statistics");
}

// Not cmdline, which waits for the memory of a process that hangs in the kernel.
class ProcessStatus {
 public:
  explicit ProcessStatus(int pid) : text_(64 << 10, '\n') {
    const Result<Descriptor> file = open_without_waiting(text("/proc/{}/status", pid));
    const ssize_t size = file ? read(file->get(), &text_[1], text_.size() - 1) : 0;
    text_.resize(std::max<ssize_t>(size, 0) + 1);
  }

  [[nodiscard]] std::string_view field(const char* name) const {
    const std::string label = text("\n{}:\t", name);
    const std::size_t at = text_.find(label);
    if (at == std::string::npos) return {};
    const std::string_view rest = std::string_view(text_).substr(at + label.size());
    return rest.substr(0, rest.find('\n'));
  }
  [[nodiscard]] bool is_known_to_itself_as(int pid) const {
    const std::string_view pids = field("NSpid").empty() ? field("Pid") : field("NSpid");
    return pids.substr(pids.rfind('\t') + 1) == std::to_string(pid);
  }

 private:
  std::string text_;
};

// Once the first thread has ended, only the others show the process's descriptors.
std::string directory_of_live_thread(int pid) {
  for (const int thread : numbered_entries(text("/proc/{}/task", pid))) {
    std::string directory = text("/proc/{}/task/{}", pid, thread);
    if (!link_target(directory + "/ns/net").empty()) return directory;
  }
  return text("/proc/{}", pid);
}

}  // namespace

void Survey::look_at(int pid) {
  struct stat about {};
  if (stat(text("/proc/{}", pid).c_str(), &about) != 0 || about.st_uid != geteuid()) return;
  const std::string directory = directory_of_live_thread(pid);
  const std::string wanted = text("/memfd:{} (deleted)", stats::kFileName);
  for (const int number : numbered_entries(directory + "/fd")) {
    const std::string path = text("{}/fd/{}", directory, number);
    if (link_target(path) != wanted) continue;
    const Result<Descriptor> file = open_without_waiting(path);
    if (!file || fstat(file->get(), &about) != 0) continue;
    Result<stats::Snapshot> snapshot = stats::read_snapshot(file->get());
    if (!snapshot) {
      if (snapshot.error().code != EPROTO) continue;  // It may be only half made.
      return troubles_.push_back(text("process {}: {}", pid, snapshot.error().reason));
    }
    const ProcessStatus status(pid);
    // A supervising `verbena run` holds those of other processes.
    if (!status.is_known_to_itself_as(snapshot->pid)) continue;
    if (!snapshot->totals.is_exact()) {
      troubles_.push_back(
          text("process {}: not all of it could be read; its counts may be off", pid));
    }
    for (const auto& [slot, record] : snapshot->queue_pairs) {
      numbers_.emplace(record.number, std::pair(processes_.size(), slot));
    }
    const std::string_view state = status.field("State");
    return processes_.push_back({.pid = pid,
                                 .command = stats::printable(status.field("Name")),
                                 .is_stopped = state.starts_with('T') || state.starts_with('t'),
                                 .network_namespace = link_target(directory + "/ns/net"),
                                 .inode = about.st_ino,
                                 .snapshot = std::move(*snapshot)});
  }
}

Result<Survey> Survey::take() {
  const std::vector<int> pids = numbered_entries("/proc");
  if (pids.empty()) return fail(ENOENT, "cannot list processes; mount /proc");
  Survey survey;
  survey.time_ = read_clock();
  for (const int pid : pids) survey.look_at(pid);
  return survey;
}

const SurveyedProcess* Survey::find(const SurveyedProcess& process) const {
  const auto found = std::ranges::lower_bound(processes_, process.pid, {}, &SurveyedProcess::pid);
  return found != processes_.end() && found->inode == process.inode ? &*found : nullptr;
}

const stats::QpRecord* Survey::find(const SurveyedProcess& process, std::uint32_t slot) const {
  const SurveyedProcess* same = find(process);
  if (same == nullptr) return nullptr;
  const auto found = same->snapshot.queue_pairs.find(slot);
  const bool matches = found != same->snapshot.queue_pairs.end() &&
                       found->second.number == process.snapshot.queue_pairs.at(slot).number;
  return matches ? &found->second : nullptr;
}

Survey::Peer Survey::peer_of(const SurveyedProcess& process, const stats::QpRecord& record) const {
  if (!has_peer(record) || record.peer_is_remote != 0) return {};
  for (auto [at, end] = numbers_.equal_range(record.dest_qp); at != end; ++at) {
    const SurveyedProcess& other = processes_[at->second.first];
    if (other.snapshot.fabric == process.snapshot.fabric &&
        other.network_namespace == process.network_namespace) {
      return {&other, &other.snapshot.queue_pairs.at(at->second.second)};
    }
  }
  return {};
}

bool has_peer(const stats::QpRecord& record) {
  return record.type != IBV_QPT_UD && record.dest_qp != 0;
}

}  // namespace verbena::cli
