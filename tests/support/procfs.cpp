#include "support/procfs.h"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>
#include <thread>
#include <vector>

#include "support/buffer.h"
#include "support/require.h"

namespace verbena::test {
namespace {

std::vector<std::string> directory_entries(const char* path) {
  DIR* const directory = require_object(opendir(path), path);
  std::vector<std::string> names;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream.
  while (const dirent* entry = readdir(directory)) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  closedir(directory);
  return names;
}

std::set<int> numbered_entries(const char* path) {
  std::set<int> numbers;
  for (const std::string& name : directory_entries(path)) numbers.insert(std::stoi(name));
  return numbers;
}

std::vector<std::string> lines_with(std::string_view text, const std::string& path) {
  std::ifstream file(path);
  std::vector<std::string> lines;
  for (std::string line; std::getline(file, line);) {
    if (line.find(text) != std::string::npos) lines.push_back(line);
  }
  return lines;
}

}  // namespace

std::set<int> open_descriptors() {
  std::set<int> descriptors = numbered_entries("/proc/self/fd");
  // Drops the one that was used for the listing.
  std::erase_if(descriptors, [](int fd) { return fcntl(fd, F_GETFD) < 0; });
  return descriptors;
}

std::size_t resident_bytes() {
  std::size_t mapped_pages = 0;
  std::size_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * page_size();
}

std::size_t link_memory_bytes() {
  std::map<std::uint64_t, std::size_t> extent_by_inode;  // A file may be mapped more than once.
  for (const std::string& line : lines_with("memfd:verbena-link", "/proc/self/maps")) {
    std::size_t start = 0;
    std::size_t end = 0;
    std::size_t offset = 0;
    std::uint64_t inode = 0;
    char dash = 0;
    std::string ignored;
    std::istringstream(line) >> std::hex >> start >> dash >> end >> ignored >> offset >> ignored >>
        std::dec >> inode;
    extent_by_inode[inode] = std::max(extent_by_inode[inode], offset + end - start);
  }
  std::size_t total = 0;
  for (const auto& [inode, extent] : extent_by_inode) total += extent;
  return total;
}

std::set<std::string> fabric_names() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): only main() changes the environment.
  const std::string_view fabric = require_object(std::getenv("VERBENA_FABRIC"), "getenv");
  std::set<std::string> names;
  for (const std::string& line : lines_with(fabric, "/proc/net/unix")) {
    names.insert(line.substr(line.rfind(' ') + 1));
  }
  for (const std::string& name : directory_entries("/dev/shm")) {
    if (name.find(fabric) != std::string::npos) names.insert(name);
  }
  return names;
}

std::string thread_status(pid_t thread, std::string_view field) {
  const std::string label = std::string(field) + ":\t";
  const std::string path = "/proc/self/task/" + std::to_string(thread) + "/status";
  for (const std::string& line : lines_with(label, path)) {
    if (line.starts_with(label)) return line.substr(label.size());
  }
  return {};
}

bool is_asleep(pid_t thread) { return thread_status(thread, "State").starts_with('S'); }

NewThreads::NewThreads() {
  // ThreadSanitizer starts a thread of its own along with the program's first.
  std::thread([] {}).join();
  earlier_ = numbered_entries("/proc/self/task");
}

std::set<pid_t> NewThreads::list() const {
  std::set<pid_t> threads = numbered_entries("/proc/self/task");
  std::erase_if(threads, [this](pid_t thread) { return earlier_.contains(thread); });
  return threads;
}

}  // namespace verbena::test
