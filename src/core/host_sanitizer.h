// Living with a program built with ThreadSanitizer. Its runtime sees our memcpy and malloc calls
// but not our atomics, so it must be told to ignore the first and what the second would have shown.
#pragma once

#if defined(__SANITIZE_THREAD__)
#define VERBENA_OWN_TSAN 1
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define VERBENA_OWN_TSAN 1
#endif
#endif

// NOLINTBEGIN(readability-identifier-naming): the runtime's names.
extern "C" {
#define VERBENA_WEAK [[gnu::weak, gnu::visibility("default")]]
VERBENA_WEAK void AnnotateIgnoreReadsBegin(const char* file, int line);
VERBENA_WEAK void AnnotateIgnoreReadsEnd(const char* file, int line);
VERBENA_WEAK void AnnotateHappensBefore(const char* file, int line, const volatile void* token);
VERBENA_WEAK void AnnotateHappensAfter(const char* file, int line, const volatile void* token);
#undef VERBENA_WEAK
}
// NOLINTEND(readability-identifier-naming)

namespace verbena {

inline bool host_has_tsan() {
#ifdef VERBENA_OWN_TSAN
  return false;
#else
  return __builtin_expect(static_cast<long>(AnnotateIgnoreReadsBegin != nullptr), 0) != 0;
#endif
}

// Hides this thread's accesses for a scope. The runtime has one switch for reads and writes.
class [[nodiscard]] Unobserved {
 public:
  Unobserved() {
    if (host_has_tsan()) AnnotateIgnoreReadsBegin("", 0);
  }
  ~Unobserved() {
    if (host_has_tsan()) AnnotateIgnoreReadsEnd("", 0);
  }
  Unobserved(const Unobserved&) = delete;
  Unobserved& operator=(const Unobserved&) = delete;
};

// What a thread did before posting a request happens before what follows any later completion.
inline const char kPostingToken = 0;
inline void note_posting() {
  if (host_has_tsan()) AnnotateHappensBefore("", 0, &kPostingToken);
}
inline void note_completion() {
  if (host_has_tsan()) AnnotateHappensAfter("", 0, &kPostingToken);
}

}  // namespace verbena
