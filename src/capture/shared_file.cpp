#include "capture/shared_file.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "core/clock.h"
#include "core/write_signals.h"
#include "wire/pcapng.h"

namespace verbena::capture {
namespace {

// Locks are advisory, so these positions have nothing to do with the bytes there.
constexpr off_t kTurnLock = 0;
constexpr off_t kMemberLock = 1;
constexpr off_t fact_lock(std::uint64_t fact) { return 2 + static_cast<off_t>(fact >> 2); }

bool has_file_size_limit() {
  rlimit limit{};
  return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
}

}  // namespace

// Appending is atomic without it; the turn is for mending the end. So a holder that is stopped in a
// debugger is waited for only once.
class SharedFile::Turn {
 public:
  explicit Turn(SharedFile& file) : file_(file) {
    constexpr unsigned kYields = 100;
    const Nanoseconds deadline = read_clock() + (file.holder_is_stuck_ ? 0 : kSecond);
    for (unsigned tries = 0; !(is_held_ = file.set_lock(F_WRLCK, kTurnLock)); ++tries) {
      if ((errno != EAGAIN && errno != EACCES) || read_clock() >= deadline) break;
      const timespec pause = to_timespec(50 * kMicrosecond);
      tries < kYields ? sched_yield() : nanosleep(&pause, nullptr);
    }
    file.holder_is_stuck_ = !is_held_;
  }
  ~Turn() {
    if (is_held_) file_.set_lock(F_UNLCK, kTurnLock);
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  [[nodiscard]] bool is_held() const { return is_held_; }

 private:
  SharedFile& file_;
  bool is_held_ = false;
};

Result<SharedFile> SharedFile::open(const std::string& path) {
  const NoCancel no_cancel;
  // It will hold the program's data, and its keys.
  Result<Descriptor> file = Descriptor::adopt(
      ::open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK,
             S_IRUSR | S_IWUSR),
      "open it");
  if (!file) return pass_on(file);
  struct stat about {};
  if (fstat(file->get(), &about) != 0 || !S_ISREG(about.st_mode)) {
    return fail(EINVAL, "it is not a regular file");
  }
  return SharedFile(std::move(*file), (about.st_ino ^ (about.st_dev << 40)) << 1 | 1);
}

bool SharedFile::set_lock(short type, off_t at) {
  struct flock lock = {.l_type = type, .l_whence = SEEK_SET, .l_start = at, .l_len = 1};
  return fcntl(file_.get(), F_OFD_SETLK, &lock) == 0;
}

bool SharedFile::is_locked_by_another(off_t at) const {
  struct flock lock = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = at, .l_len = 1};
  return fcntl(file_.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

void SharedFile::declare(std::uint64_t fact) { set_lock(F_RDLCK, fact_lock(fact)); }

bool SharedFile::is_declared_by_another(std::uint64_t fact) const {
  return is_locked_by_another(fact_lock(fact));
}

Result<bool> SharedFile::has_begun() const {
  const std::span<const std::byte> prologue = wire::capture_prologue();
  std::array<std::byte, 64> start{};
  const ssize_t size = pread(file_.get(), start.data(), prologue.size(), 0);
  if (size < 0) return fail_errno("read it");
  if (!std::ranges::equal(prologue.first(size), std::span(start).first(size))) {
    return fail(EEXIST, "it holds something other than a capture by Verbena; remove it");
  }
  return size != 0;
}

Result<void> SharedFile::start_afresh() {
  const Turn turn(*this);
  if (is_locked_by_another(kMemberLock)) return {};
  VERBENA_TRY(has_begun());
  if (ftruncate(file_.get(), 0) != 0) return fail_errno("empty it");
  whole_until_ = 0;
  (void)find_end();  // A full disk is for the processes to report, and no reason not to start them.
  return {};
}

Result<void> SharedFile::join() {
  const NoCancel no_cancel;
  const Turn turn(*this);
  set_lock(F_RDLCK, kMemberLock);
  Result<bool> begun = has_begun();
  if (!begun) return pass_on(begun);
  return turn.is_held() || !*begun ? find_end() : Result<void>();
}

// 0 unless a whole block starts there.
off_t SharedFile::block_length_at(off_t start, off_t file_size) const {
  wire::BlockStart block{};
  const bool is_whole = start >= 0 &&
                        pread(file_.get(), &block, sizeof block, start) == sizeof block &&
                        wire::is_plausible(block) && start + block.length <= file_size;
  return is_whole ? block.length : 0;
}

// In a turn. SIGKILL can cut a write short, and whatever followed the torn block would be lost.
Result<void> SharedFile::find_end() {
  const off_t size = lseek(file_.get(), 0, SEEK_END);
  if (size < 0) return fail_errno("find its end");
  if (size < static_cast<off_t>(wire::capture_prologue().size())) {
    whole_until_ = 0;
    if (ftruncate(file_.get(), 0) != 0) return fail_errno("empty it");
    return write_whole(wire::capture_prologue(), true);
  }
  std::uint32_t last_length = 0;
  if (size == whole_until_ ||
      (pread(file_.get(), &last_length, sizeof last_length, size - off_t{sizeof last_length}) > 0 &&
       last_length != 0 && block_length_at(size - last_length, size) == last_length)) {
    whole_until_ = size;
    return {};
  }
  if (whole_until_ > size) whole_until_ = 0;
  while (const off_t length = block_length_at(whole_until_, size)) whole_until_ += length;
  if (ftruncate(file_.get(), whole_until_) != 0) return fail_errno("cut off a torn packet");
  return whole_until_ == 0 ? write_whole(wire::capture_prologue(), true) : Result<void>();
}

Result<void> SharedFile::write_whole(std::span<const std::byte> bytes, bool in_turn) {
  // Keeping the signal away costs three system calls for each packet.
  const auto write_part = has_file_size_limit() ? write_without_signal : write;
  for (std::span<const std::byte> left = bytes; !left.empty();) {
    const ssize_t written = write_part(file_.get(), left.data(), left.size());
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) {
      Failure failure = fail_errno("write to it");
      if (in_turn && ftruncate(file_.get(), whole_until_) != 0) return fail_errno("mend it");
      return failure;
    }
    left = left.subspan(written);
  }
  if (in_turn) whole_until_ += static_cast<off_t>(bytes.size());
  return {};
}

Result<void> SharedFile::append(std::span<std::byte> blocks) {
  const NoCancel no_cancel;
  const Turn turn(*this);
  if (turn.is_held()) VERBENA_TRY(find_end());
  wire::stamp_blocks(blocks, read_clock(CLOCK_REALTIME));
  return write_whole(blocks, turn.is_held());
}

}  // namespace verbena::capture
