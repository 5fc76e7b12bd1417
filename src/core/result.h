// A failure is a value: an errno code for the program and a reason for its author.
#pragma once

#include <cerrno>
#include <cstdint>
#include <string>
#include <tl/expected.hpp>
#include <utility>

#include "core/text.h"

namespace verbena {

// When a reason is printed. It is always recorded for verbenadv_last_error().
enum class Voice : std::uint8_t {
  kNow,
  kUnlessCreatedLater,  // At exit, unless the program goes on to create that kind of object.
  kUnlessEverCreated,   // The same, but an earlier one counts too: a search for a limit.
  kNever,               // Programs ask in order to hear "no".
};

struct Error {
  int code = 0;
  std::string reason;
  const char* site = nullptr;  // The format string: failures with one site are repeats.
  Voice voice = Voice::kNow;
};

template <class T>
using Result = tl::expected<T, Error>;
using Failure = tl::unexpected<Error>;

[[gnu::cold]] Failure make_failure(int code, fmt::string_view format, fmt::format_args arguments);

// A reason gives the value, the limit and, where there is one, the fix.
template <class... Arguments>
[[gnu::cold, gnu::noinline]] Failure fail(int code, fmt::format_string<Arguments...> format,
                                          Arguments... arguments) {
  return make_failure(code, format, fmt::make_format_args(arguments...));
}

// The failure of the system call just made, as "cannot <action>: <errno's text>".
[[gnu::cold]] Failure fail_errno(const char* action);

inline Failure with_voice(Voice voice, Failure failure) {
  failure.value().voice = voice;
  return failure;
}

// Hands a failed result's error to a caller with another result type.
template <class T>
Failure pass_on(Result<T>& failed) {
  return Failure(std::move(failed.error()));
}

}  // namespace verbena

// Returns from the calling function if `expression`, a Result, has failed.
#define VERBENA_TRY(expression)                                           \
  do {                                                                    \
    if (auto verbena_tried = (expression); !verbena_tried) [[unlikely]] { \
      return ::verbena::pass_on(verbena_tried);                           \
    }                                                                     \
  } while (false)
