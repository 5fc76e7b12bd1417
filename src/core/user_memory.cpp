#include "core/user_memory.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <array>

#include "core/auditor.h"
#include "core/cpu.h"
#include "core/descriptor.h"
#include "wire/cpu_features.h"

namespace verbena {
namespace {

// For containers that forbid process_vm_readv: a pipe's two ends report a bad page just as well.
bool copy_through_pipe(std::byte* to, const std::byte* from, std::size_t size) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) return false;
  bool copied = true;
  for (std::size_t done = 0; copied && done < size;) {
    const long piece = syscall(SYS_write, ends[1], from + done, size - done);
    copied = piece > 0 && syscall(SYS_read, ends[0], to + done, piece) == piece;
    done += piece;
  }
  const NoCancel no_cancel;
  for (const int end : ends) close(end);
  return copied;
}

#ifdef VERBENA_X86_FEATURES
// Returns how much it copied.
[[gnu::target("avx")]] std::size_t claim_and_copy_lines(std::byte* to, const std::byte* from,
                                                        std::size_t size) {
  constexpr std::size_t kLead = 2048;
  using Part [[gnu::vector_size(32)]] = char;
  std::size_t done = 0;
  for (; size - done >= kCacheLine; done += kCacheLine) {
    prefetch_for_writing(to + done + kLead);
#pragma GCC unroll 2
    for (std::size_t at = done; at != done + kCacheLine; at += sizeof(Part)) {
      Part part;
      std::memcpy(&part, from + at, sizeof part);
      std::memcpy(to + at, &part, sizeof part);
    }
  }
  return done;
}
#endif

}  // namespace

// The kernel checks both sides of a copy between a process and itself.
bool kernel_copy(std::byte* to, const std::byte* from, std::size_t size) {
  const iovec target{to, size};
  const iovec source{const_cast<std::byte*>(from), size};  // NOLINT(*-const-cast): only read.
  const long copied = syscall(SYS_process_vm_readv, gettid(), &target, 1, &source, 1, 0);
  if (copied < 0 && errno != EFAULT) return copy_through_pipe(to, from, size);
  return copied == static_cast<long>(size);
}

void claim_and_copy(std::byte* to, const std::byte* from, std::size_t size) {
  std::size_t done = 0;
#ifdef VERBENA_X86_FEATURES
  if (CPU_FEATURE_ACTIVE(AVX)) done = claim_and_copy_lines(to, from, size);
#endif
  std::memcpy(to + done, from + done, size - done);
}

void stream_bytes(std::byte* to, const std::byte* from, std::size_t size) {
  std::size_t done = 0;
#ifdef __SSE2__
  // Whole lines only: part of one would have to be fetched.
  done = std::min(size, -reinterpret_cast<std::uintptr_t>(to) % kCacheLine);
  std::memcpy(to, from, done);
  for (; size - done >= kCacheLine; done += kCacheLine) {
#pragma GCC unroll 4
    for (std::size_t part = 0; part < kCacheLine; part += sizeof(__m128i)) {
      _mm_stream_si128(reinterpret_cast<__m128i*>(to + done + part),
                       _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + done + part)));
    }
  }
  _mm_sfence();
#endif
  std::memcpy(to + done, from + done, size - done);
}

bool guarded_read(std::byte* to, const std::byte* user, std::size_t size) {
  return auditor() != nullptr ? auditor()->read(to, user, size) : kernel_copy(to, user, size);
}

bool guarded_write(std::byte* user, const std::byte* from, std::size_t size) {
  return auditor() != nullptr ? auditor()->write(user, from, size) : kernel_copy(user, from, size);
}

void note_peer_write() {
  if (auditor() != nullptr) auditor()->peer_writes();
}

bool is_writable_word(std::byte* user) {
  // Has the kernel add 0 to the word atomically, and wake nobody.
  std::uint32_t unused = 0;
  const bool writable = syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, nullptr, user,
                                FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0)) >= 0;
  if (!writable && auditor() != nullptr) auditor()->lacks_page(user);
  note_peer_write();  // Only atomics ask.
  return writable;
}

Result<void> persist(void* address, std::size_t length) {
  const NoCancel no_cancel;
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(address) % sysconf(_SC_PAGESIZE);
  if (msync(static_cast<std::byte*>(address) - lead, length + lead, MS_SYNC) == 0) return {};
  return fail_errno("make the range persistent");
}

Result<void> populate(void* address, std::size_t length, bool writable) {
  VERBENA_TRY(check_mapped(address, length, writable));
  // Linux 5.14. An older kernel refuses them, and the pages then come when they are used.
  constexpr int kPopulateRead = 22;
  constexpr int kPopulateWrite = 23;
  const std::size_t lead = reinterpret_cast<std::uintptr_t>(address) % sysconf(_SC_PAGESIZE);
  madvise(static_cast<std::byte*>(address) - lead, length + lead,
          writable ? kPopulateWrite : kPopulateRead);
  return {};
}

}  // namespace verbena
