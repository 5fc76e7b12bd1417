// libFuzzer's entry points, and without libFuzzer a main() that replays files and folders through
// them. FUZZ_TARGET names the target.
#include <infiniband/verbenadv.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <set>
#include <vector>

#include "fuzz/machine.h"
#include "fuzz/targets.h"

namespace verbena::fuzz {
namespace {

struct Target {
  std::string_view name;
  void (*run)(Input& input);
};
constexpr auto kTargets = std::to_array<Target>({
    {"roce", fuzz_roce},
    {"ring", fuzz_ring},
    {"watched", fuzz_watched},
    {"handshake", fuzz_handshake},
    {"cm", fuzz_cm},
    {"faults", fuzz_faults},
    {"config", fuzz_config},
    {"devinfo", fuzz_devinfo},
    {"snapshot", fuzz_snapshot},
});

const Target& start_target() {
  const char* name = std::getenv("FUZZ_TARGET");  // NOLINT(concurrency-mt-unsafe): one thread.
  const auto* found = std::ranges::find(kTargets, name != nullptr ? name : "", &Target::name);
  insist(found != kTargets.end(), "FUZZ_TARGET names a folder of tests/fuzz/corpus");
  // It would end the run without leaving the input behind.
  (void)std::signal(SIGPIPE, [](int) { report_finding("the program gets no SIGPIPE"); });
  set_up_machine();
  return *found;
}

}  // namespace

void report_finding(std::string_view promise) {
  std::cerr << "broken: " << promise << "\nthe last reason: " << verbenadv_last_error() << '\n';
  std::abort();
}

}  // namespace verbena::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): the name is libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const auto run = verbena::fuzz::start_target().run;
  verbena::fuzz::Input input({data, size});
  run(input);
  return 0;
}

#ifndef VERBENA_LIBFUZZER
int main(int argc, char** argv) {
  std::set<std::filesystem::path> files;
  for (const char* argument : std::span(argv, argc).subspan(1)) {
    if (!std::filesystem::is_directory(argument)) {
      files.insert(argument);
      continue;
    }
    for (const auto& entry : std::filesystem::directory_iterator(argument)) files.insert(entry);
  }
  verbena::fuzz::insist(!files.empty(), "there are inputs to replay");
  for (const std::filesystem::path& file : files) {
    std::cout << file.string() << std::endl;  // NOLINT(performance-avoid-endl): it may be the last.
    std::ifstream stream(file, std::ios::binary);
    verbena::fuzz::insist(stream.is_open(), "each input can be read");
    const std::vector<std::uint8_t> bytes(std::istreambuf_iterator<char>(stream), {});
    LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
  }
}
#endif
