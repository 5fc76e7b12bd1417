// What Verbena reads from files: its configuration, a saved ibv_devinfo, and another process's
// statistics.
#include <strings.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "core/descriptor.h"
#include "fuzz/targets.h"
#include "settings/config_file.h"
#include "settings/devinfo.h"
#include "settings/profile_loading.h"
#include "settings/toml_document.h"
#include "stats/snapshot.h"

namespace verbena::fuzz {
namespace {

Descriptor file_with(std::span<const std::byte> bytes) {
  Descriptor file = made(Descriptor::adopt(memfd_create("fuzz-file", 0), "make a file"));
  insist(write(file.get(), bytes.data(), bytes.size()) == std::ssize(bytes),
         "a file can be written");
  return file;
}

template <class Value>
void check_refusal(const Result<Value>& result) {
  if (result) return;
  const Error& error = result.error();
  insist(error.code != 0 && !error.reason.empty() && is_plain_line(error.reason),
         text("a refusal has a code and one plain line, unlike {}", quote(error.reason)));
}

// NOLINTNEXTLINE(misc-no-recursion): the parser limits the depth.
bool names_another_file(const TomlValue& value) {
  const bool is_profile =
      strcasecmp(value.key.c_str(), "profile") == 0 || strcasecmp(value.key.c_str(), "base") == 0;
  if (is_profile && !value.text.empty() && is_profile_path(value.text)) return true;
  for (const TomlValue& item : value.items) {  // NOLINT(readability-use-anyofallof): as above.
    if (names_another_file(item)) return true;
  }
  return false;
}

}  // namespace

void fuzz_config(Input& input) {
  const Descriptor file = file_with(std::as_bytes(input.bytes(SIZE_MAX)));
  const std::string path = text("/proc/self/fd/{}", file.get());
  const Result<TomlValue> top = read_toml_file(path);
  check_refusal(top);
  if (!top || names_another_file(*top)) return;
  std::vector<const Option*> given;
  Config config;
  check_refusal(apply_config_file(path, given, config));
}

// The output, and perhaps a NUL and a choice of device.
void fuzz_devinfo(Input& input) {
  const std::string_view saved = input.text();
  check_refusal(profile_from_devinfo(saved, "saved.txt", input.text()));
}

// The memory is large and mostly empty, so the input is a list of places and what to put there.
void fuzz_snapshot(Input& input) {
  constexpr std::uint32_t kSlots = 4;
  std::vector<std::byte> memory(stats::kHeaderSize + kSlots * stats::kSlotSize);
  const stats::Header header{
      .magic = stats::kMagic, .version = stats::kLayoutVersion, .slot_count = kSlots};
  std::memcpy(memory.data(), &header, sizeof header);
  const std::size_t missing = input.size();
  while (!input.empty()) {
    const auto start =
        input.pick<std::size_t>({0, offsetof(stats::Header, reason_count), stats::kHeaderSize});
    const std::span rest = std::span(memory).subspan((start + input.size()) % memory.size());
    std::ranges::copy(std::as_bytes(input.bytes(input.below(16) % rest.size())), rest.begin());
  }
  memory.resize(memory.size() - missing % memory.size());
  const Result<stats::Snapshot> snapshot = stats::read_snapshot(file_with(memory).get());
  check_refusal(snapshot);
  if (!snapshot) return;
  insist(snapshot->queue_pairs.size() <= kSlots, "records come only from the file");
  insist(is_plain_line(snapshot->fabric) &&
             std::ranges::all_of(snapshot->reasons, is_plain_line, &stats::Snapshot::Line::text),
         "another process's text is made printable");
}

}  // namespace verbena::fuzz
