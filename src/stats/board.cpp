#include "stats/board.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <new>

#include "core/config.h"
#include "core/descriptor.h"
#include "core/explain.h"
#include "core/spin_lock.h"
#include "stats/supervisors.h"

namespace verbena::stats {

// All but leave_to_parent() is under `board_lock`.
class Board {
 public:
  explicit Board(bool is_first);

  [[nodiscard]] Header& header() const { return *pieces_[0].as<Header>(); }
  [[nodiscard]] bool is_inherited() const { return is_inherited_; }
  // Why the run's totals will lack something, once.
  Result<void> take_trouble() { return std::exchange(trouble_, {}); }
  void add_share() { ++shares_; }
  [[nodiscard]] bool drop_share() { return --shares_ == 0; }

  std::uint32_t take_slot();
  void free_slot(std::uint32_t slot);
  [[nodiscard]] void* memory_of(std::uint32_t slot) const;
  void leave_to_parent();

 private:
  // The file doubles when it is full, and each new half is mapped apart, so that records stay put.
  static constexpr std::size_t kFirstPiece = 64 << 10;
  static constexpr std::size_t kMaxPieces = 14;
  static constexpr std::size_t end_of(std::size_t piece) { return kFirstPiece << piece; }
  static constexpr std::size_t start_of(std::size_t piece) {
    return piece == 0 ? 0 : end_of(piece - 1);
  }
  static constexpr std::size_t offset_of(std::uint32_t slot) {
    return kHeaderSize + (slot - 1) * kSlotSize;
  }
  struct FreeSlot {
    RecordKind kind;
    std::uint32_t next;
  };

  Result<Mapping> map_shared_piece();
  void grow();

  Descriptor file_;
  std::array<Mapping, kMaxPieces> pieces_;
  std::size_t piece_count_ = 0;
  std::uint32_t first_free_ = 0;
  unsigned shares_ = 0;
  bool is_inherited_ = false;
  Result<void> trouble_;
};

namespace {

// A leaf. A fork does not wait for it, which would tie it into the order of all other locks: the
// child only lets go of the board, and that is safe at any point.
constinit SpinLock board_lock;
constinit Board* the_board = nullptr;
constinit bool has_had_board = false;

// After all earlier stores and before all later ones, for a reader in another process, which may
// run meanwhile or outlive us at any instruction.
template <class T>
void store_in_order(T& field, T value) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  std::atomic_ref(field).store(value, std::memory_order_release);
  store_load_fence();
}

void keep_reason(Subject subject, std::string_view line) noexcept {
  const Locked locked(board_lock);
  if (the_board == nullptr) return;
  Header& header = the_board->header();
  Reason& reason = header.reasons[header.reason_count % header.reasons.size()];
  reason = {.qp_number = subject.kind == Kind::kQueuePair ? subject.number : 0};
  line.copy(reason.text.data(), reason.text.size() - 1);
  store_in_order(header.reason_count, header.reason_count + 1);
}

void leave_board_after_fork() {
  board_lock.reset();
  has_had_board = false;
  if (Board* board = std::exchange(the_board, nullptr)) board->leave_to_parent();
}

}  // namespace

Board::Board(bool is_first) {
  Result<Descriptor> file = Descriptor::adopt(
      memfd_create(std::string(kFileName).c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING),
      "create shared memory");
  if (file) {
    file_ = std::move(*file);
  } else {
    trouble_ = pass_on(file);
  }
  grow();
  Header& start = header();
  new (&start.net) NetCounters;
  start.version = kLayoutVersion;
  start.pid = getpid();
  start.is_first = is_first ? 1 : 0;
  process_config().fabric.copy(start.fabric.data(), start.fabric.size() - 1);
  store_in_order(start.magic, kMagic);
  if (trouble_) trouble_ = send_to_supervisors(file_.get());
}

Result<Mapping> Board::map_shared_piece() {
  const std::size_t start = start_of(piece_count_);
  const std::size_t end = end_of(piece_count_);
  VERBENA_TRY(check_file_size(end));
  if (ftruncate(file_.get(), static_cast<off_t>(end)) != 0) return fail_errno("size shared memory");
  fcntl(file_.get(), F_ADD_SEALS, F_SEAL_SHRINK);
  return Mapping::of_file(file_.get(), end - start, PROT_READ | PROT_WRITE,
                          static_cast<off_t>(start));
}

void Board::grow() {
  if (piece_count_ == kMaxPieces) throw std::bad_alloc();
  Result<Mapping> piece = map_shared_piece();
  if (!piece) {
    if (trouble_) trouble_ = pass_on(piece);
    piece = Mapping::anonymous(end_of(piece_count_) - start_of(piece_count_));
    if (!piece) throw std::bad_alloc();
    if (piece_count_ != 0) header().is_partial = 1;
  }
  pieces_[piece_count_++] = std::move(*piece);
}

void* Board::memory_of(std::uint32_t slot) const {
  const std::size_t offset = offset_of(slot);
  const std::size_t piece = std::bit_width(offset / kFirstPiece);
  return pieces_[piece].as<std::byte>() + (offset - start_of(piece));
}

std::uint32_t Board::take_slot() {
  if (first_free_ != 0) {
    return std::exchange(first_free_,
                         std::exchange(static_cast<FreeSlot*>(memory_of(first_free_))->next, 0));
  }
  if (offset_of(header().slot_count + 1) >= start_of(piece_count_)) grow();
  return ++header().slot_count;
}

void Board::free_slot(std::uint32_t slot) {
  if (is_inherited_) return;
  void* memory = memory_of(slot);
  Header& start = header();
  std::uint32_t version = start.retired_version();
  if (*static_cast<RecordKind*>(memory) == RecordKind::kQueuePair) {
    Header::Retired sum = start.retired[version % 2];
    sum.traffic += static_cast<QpRecord*>(memory)->traffic;
    ++sum.queue_pairs;
    start.retired[++version % 2] = sum;
    store_in_order(start.retirement, Header::retirement_word(version, slot));
  }
  std::memset(memory, 0, kSlotSize);
  store_in_order(start.retirement, Header::retirement_word(version, 0));
  static_cast<FreeSlot*>(memory)->next = std::exchange(first_free_, slot);
}

// Inherited objects still write their records, so private memory takes the place of the parent's.
void Board::leave_to_parent() {
  is_inherited_ = true;
  file_.close();
  for (std::size_t piece = 0; piece < kMaxPieces && pieces_[piece]; ++piece) {
    [[maybe_unused]] const void* same_place =
        mmap(pieces_[piece].as<void>(), end_of(piece) - start_of(piece), PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  }
}

namespace {

void explain_trouble(const Result<void>& trouble) {
  if (trouble || !is_supervised()) return;
  explain({}, fail(trouble.error().code, "the run's totals will lack some of process {}: {}",
                   getpid(), trouble.error().reason)
                  .value());
}

}  // namespace

Share::Share() {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    pthread_atfork(nullptr, nullptr, leave_board_after_fork);
    observe_reasons(keep_reason);
  });
  Result<void> trouble;
  {
    const Locked locked(board_lock);
    if (the_board == nullptr) the_board = new Board(!std::exchange(has_had_board, true));
    board_ = the_board;
    board_->add_share();
    trouble = board_->take_trouble();
  }
  explain_trouble(trouble);
}

Share::~Share() {
  const Locked locked(board_lock);
  if (!board_->drop_share()) return;
  if (board_ == the_board) the_board = nullptr;
  delete board_;
}

Header& Share::header() const { return board_->header(); }

NetCounters& Share::net_counters() const {
  static_assert(sizeof(NetCounters) == sizeof(NetCounts));
  return *std::launder(reinterpret_cast<NetCounters*>(&header().net));
}

bool Share::is_inherited() const { return board_->is_inherited(); }

UntypedSlot::UntypedSlot(RecordKind kind) : kind_(kind) {
  const Locked locked(board_lock);
  index_ = share_.board_->take_slot();
  memory_ = share_.board_->memory_of(index_);
  *static_cast<RecordKind*>(memory_) = kind;
}

UntypedSlot::~UntypedSlot() {
  const Locked locked(board_lock);
  share_.board_->free_slot(index_);
}

void UntypedSlot::renew() {
  UntypedSlot fresh(kind_);
  std::swap(memory_, fresh.memory_);
  std::swap(share_.board_, fresh.share_.board_);
  std::swap(index_, fresh.index_);
}

void count(Event event) noexcept try {
  const int saved_errno = errno;
  {
    const Share share;
    std::atomic_ref(share.header().events[static_cast<std::size_t>(event)]).fetch_add(1);
  }
  errno = saved_errno;
} catch (const std::bad_alloc&) {
  report("statistics", ENOMEM, "out of memory");
}

}  // namespace verbena::stats
