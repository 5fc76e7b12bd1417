// The fuzz targets. A process runs only one, since each leaves its mark on the library.
#pragma once

#include <string_view>
#include <utility>

#include "core/result.h"
#include "fuzz/input.h"

namespace verbena::fuzz {

void fuzz_roce(Input& input);
void fuzz_ring(Input& input);
void fuzz_watched(Input& input);
void fuzz_handshake(Input& input);
void fuzz_cm(Input& input);
void fuzz_faults(Input& input);
void fuzz_config(Input& input);
void fuzz_devinfo(Input& input);
void fuzz_snapshot(Input& input);

// Aborts, which is how libFuzzer hears of a finding.
[[noreturn]] void report_finding(std::string_view promise);

inline void insist(bool holds, std::string_view promise) {
  if (!holds) report_finding(promise);
}

// With no control character, which could forge a line or drive a terminal.
inline bool is_plain_line(std::string_view line) {
  return std::ranges::none_of(line, [](unsigned char each) { return each < ' ' || each == 0x7f; });
}

template <class Object>
Object* made(Object* object) {
  insist(object != nullptr, "the program can create its objects");
  return object;
}

template <class Value>
Value made(Result<Value> result) {
  if (!result) report_finding(result.error().reason);
  return std::move(*result);
}

}  // namespace verbena::fuzz
