// Where C meets C++. A failure becomes errno and a reason here, and no exception gets past.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstring>
#include <type_traits>

#include "core/arguments.h"
#include "core/descriptor.h"
#include "core/explain.h"
#include "core/host_sanitizer.h"
#include "core/queue_pair.h"
#include "fault/calls.h"

// libibverbs.map gives each exported function its version.
#define VERBENA_EXPORT extern "C" [[gnu::visibility("default")]]

// Fails the verb if this argument is NULL.
#define VERBENA_NEED(pointer) VERBENA_TRY(::verbena::check_given(pointer, #pointer))

namespace verbena {

// In place of NoCancel: the data path makes no call that could be cancelled, and the blocking waits
// are meant to be cancellation points.
struct MayCancel {};
// The same for a verb that no slot leads to, so that --strict has none to check its handle in.
struct MayCancelExported {};

struct Mishap {
  int code;
  const char* reason;
};
// Both are for a catch block. They throw pthread_cancel's unwinding on: swallowing it would abort.
[[gnu::cold]] Mishap classify_exception();
[[gnu::cold]] int report_exception(const char* verb);

// What reasons call a verb's first argument.
constexpr const char* null_reason(ibv_device*) { return "device is NULL"; }
constexpr const char* null_reason(ibv_context*) { return "context is NULL"; }
constexpr const char* null_reason(ibv_pd*) { return "pd is NULL"; }
constexpr const char* null_reason(ibv_td*) { return "td is NULL"; }
constexpr const char* null_reason(ibv_xrcd*) { return "xrcd is NULL"; }
constexpr const char* null_reason(ibv_mr*) { return "mr is NULL"; }
constexpr const char* null_reason(ibv_mw*) { return "mw is NULL"; }
constexpr const char* null_reason(ibv_dm*) { return "dm is NULL"; }
constexpr const char* null_reason(Buffer*) { return "buf is NULL"; }
constexpr const char* null_reason(ibv_comp_channel*) { return "channel is NULL"; }
constexpr const char* null_reason(ibv_cq*) { return "cq is NULL"; }
constexpr const char* null_reason(ibv_cq_ex*) { return "cq is NULL"; }
constexpr const char* null_reason(ibv_srq*) { return "srq is NULL"; }
constexpr const char* null_reason(ibv_qp*) { return "qp is NULL"; }
constexpr const char* null_reason(ibv_qp_ex*) { return "qp is NULL"; }
constexpr const char* null_reason(ibv_ah*) { return "ah is NULL"; }

// Runs a verb that is about no object. Returns 0, or the code that errno now holds.
template <std::invocable Body>
int errno_boundary(const char* verb, Body body) try {
  const Unobserved unobserved;
  const NoCancel no_cancel;
  const Result<void> result = body();
  return result ? 0 : report(verb, {}, result.error());
} catch (...) {
  return report_exception(verb);
}

// Returns 0 unless a fault rule fails the call.
template <class Target>
[[gnu::cold, gnu::noinline]] int report_fault(const char* verb, const Target& target) {
  const Result<void> spared = fault::check_call(verb, target);
  return spared ? 0 : report(verb, target.subject(), spared.error());
}

// Runs a verb on the object behind `handle`, which `body` is given.
template <class Cancellation = NoCancel, class Handle, class Body>
[[gnu::always_inline]] inline int errno_boundary(const char* verb, Handle* handle, Body body,
                                                 Kind creating = Kind::kNone) try {
  const Unobserved unobserved;
  [[maybe_unused]] const Cancellation cancellation;
  if (handle == nullptr) [[unlikely]]
    return report(verb, EINVAL, null_reason(handle));
  if constexpr (!std::is_same_v<Cancellation, MayCancel>) {
    if (const Result<void> alive = check_not_destroyed(handle); !alive) [[unlikely]]
      return report(verb, {}, alive.error());
  }
  if (fault::in_use()) {
    if (const int code = report_fault(verb, object_of(handle))) return code;
  }
  const Result<void> result = body(object_of(handle));
  if (result) [[likely]]
    return 0;
  return report(verb, object_of(handle).subject(), result.error(), creating);
} catch (...) {
  return report_exception(verb);
}

// For a verb that returns a value, or else `failed`.
template <class Cancellation = NoCancel, class Value, class Handle, class Body>
[[gnu::always_inline]] inline Value value_boundary(const char* verb, Handle* handle, Value failed,
                                                   Body body, Kind creating = Kind::kNone) {
  Value value = failed;
  const auto keep_value = [&](auto& object) -> Result<void> {
    auto result = body(object);
    if (!result) [[unlikely]]
      return pass_on(result);
    value = *result;
    return {};
  };
  errno_boundary<Cancellation>(verb, handle, keep_value, creating);
  return value;
}

// For a verb that makes an object of this kind, or returns NULL.
template <class Created, class Handle, class Body>
Created* creation_boundary(const char* verb, Handle* handle, Kind kind, Body body) {
  return value_boundary(verb, handle, static_cast<Created*>(nullptr), body, kind);
}

template <class Handle>
int destruction_boundary(const char* verb, Handle* handle) {
  return errno_boundary(verb, handle,
                        [](Object& object) { return object.owner().destroy(object); });
}

// For the verbs that return -1 rather than the code.
inline int minus_one_if(int code) { return code == 0 ? 0 : -1; }

// Gives a query's answer to the caller.
template <class Out, class Value>
Result<void> store(Out* out, Result<Value> answer) {
  if (!answer) return pass_on(answer);
  *out = *answer;
  return {};
}

// The same for a structure that has grown over the releases: `size` is the caller's idea of it.
template <class Value>
void store_sized(void* out, std::size_t size, const Value& value) {
  std::memset(out, 0, size);
  std::memcpy(out, &value, std::min(size, sizeof value));
}

// A non-blocking descriptor with no event, or a signal, is no mistake of the program's.
template <class Value>
Failure pass_on_from_wait(Result<Value>& failed) {
  const int code = failed.error().code;
  if (code == EAGAIN || code == EINTR) failed.error().voice = Voice::kNever;
  return pass_on(failed);
}

}  // namespace verbena
