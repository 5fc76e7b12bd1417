// Turning --strict on, and passing what the core and the device tell it to the checks.
#include <pthread.h>
#include <sched.h>

#include "core/arguments.h"
#include "core/request_batch.h"
#include "strict/accesses.h"
#include "strict/checks.h"
#include "strict/safe_copy.h"
#include "strict/strict.h"

namespace verbena::strict {
namespace {

template <class T, class Body>
void audit_record(Object& object, const Body& body) {
  audit([&](Books& books) {
    if (T* record = books.find<T>(handle_of(object))) body(books, *record);
  });
}

class StrictAuditor final : public Auditor {
  void opened(Context& context) override {
    audit([&](Books& books) { enter_context(books, context); });
  }
  void closing(Context& context) override {
    audit([&](Books& books) { check_for_leaks(books, &context.context); });
  }
  void closed(Context& context) override { note_end(&context.context); }
  void created(Object& object) override {
    audit([&](Books& books) { enter_object(books, object); });
  }
  void destroyed(Object& object) override {
    if (object.subject().kind == Kind::kQueuePair) disable_slots(static_cast<QueuePair&>(object));
    note_end(handle_of(object));
  }
  static void note_end(const void* handle) {
    audit([&](Books& books) { note_destruction(books, handle); });
    ++the_books().destructions;
  }
  void quarantine(void* storage) override {
    audit([&](Books& books) {
      keep_in_quarantine(books, storage);
      storage = nullptr;
    });
    ::operator delete(storage);
  }
  Subject check_use(const void* handle) override {
    Subject destroyed;
    audit([&](Books& books) { destroyed = check_alive(books, handle); });
    return destroyed;
  }
  bool may_await_acknowledgement(Subject subject, const EventCount& events, const char* verb,
                                 bool overdue) override {
    bool may = true;
    audit(
        [&](Books& books) { may = check_acknowledgements(books, subject, events, verb, overdue); });
    return may;
  }

  void modified(QueuePair& queue_pair, const ibv_qp_attr& attr, int mask) override {
    audit_record<QueuePairRecord>(queue_pair, [&](Books& books, QueuePairRecord& record) {
      if ((mask & IBV_QP_STATE) != 0) note_state(books, record, attr.qp_state);
      note_attributes(books, record, attr, mask);
    });
  }
  void reregistered(MemoryRegion& region) override {
    audit_record<RegionRecord>(region, [&](Books& books, RegionRecord& record) {
      leave_region(books, record);
      record.created = &books.places.here();
      enter_region(books, record, region);
    });
  }
  void staged(QueuePair& queue_pair, const SendRequest& request, int refusal) override {
    const bool signaled =
        queue_pair.signals_all() || (request.wr.send_flags & IBV_SEND_SIGNALED) != 0;
    const bool in_batch = queue_pair.batch() != nullptr && queue_pair.batch()->is_open_here();
    std::optional<SendingTerms> terms;
    AuditedQueuePair* device = nullptr;
    audit_record<QueuePairRecord>(queue_pair, [&](Books& books, QueuePairRecord& record) {
      device = record.device;
      if (refusal == 0) {
        terms = enter_send(books, record, request, signaled, in_batch);
      } else if (refusal == ENOMEM) {
        check_full_send_queue(books, record, request.wr.wr_id, queue_pair.capacities().max_send_wr);
      }
    });
    try {
      if (terms && device != nullptr) device->announce(*terms);
    } catch (const std::bad_alloc&) {
      return;  // The request is staged, and must not fail for this.
    }
  }
  void batch_complete(QueuePair& queue_pair) override {
    audit_record<QueuePairRecord>(queue_pair, close_batch);
  }
  void batch_discarded(QueuePair& queue_pair) override {
    audit_record<QueuePairRecord>(queue_pair, discard_batch);
  }

  void armed_while_holding(CompletionQueue& queue, std::uint32_t completions) override {
    audit_record<CompletionQueueRecord>(queue, [&](Books&, CompletionQueueRecord& record) {
      record.held_at_arming = completions;
      record.armed_at = read_clock();
    });
  }
  void armed_again(CompletionQueue& queue) override {
    audit_record<CompletionQueueRecord>(queue, [](Books&, CompletionQueueRecord& record) {
      if (record.unanswered_arms > 1) --record.unanswered_arms;
    });
  }
  void discarded(QueuePair& queue_pair, std::uint64_t wr_id) override {
    audit_record<QueuePairRecord>(queue_pair, [&](Books& books, QueuePairRecord& record) {
      if (record.shared_queue) withdraw_receive(books, *record.shared_queue, wr_id);
    });
  }
  void overran(CompletionQueue& queue) override {
    audit_record<CompletionQueueRecord>(queue, report_overrun);
  }
  void overwritten(CompletionQueue& queue, const ibv_wc& completion) override {
    audit_record<CompletionQueueRecord>(queue, [&](Books& books, CompletionQueueRecord& record) {
      enter_completions(books, record, {&completion, 1});
    });
  }
  void lacks_receive(QueuePair& queue_pair) override {
    audit_record<QueuePairRecord>(queue_pair, note_starvation);
  }
  void heard(QueuePair& queue_pair, const SendingTerms& terms) override {
    audit_record<QueuePairRecord>(queue_pair, [&](Books& books, QueuePairRecord& record) {
      record.connection.heard = terms;
      compare_terms(books, record);
    });
  }
  bool read(std::byte* to, const std::byte* user, std::size_t size) override {
    return checked_read(to, user, size);
  }
  bool write(std::byte* user, const std::byte* from, std::size_t size) override {
    return checked_write(user, from, size);
  }
  std::size_t read_batch(std::byte* to, std::span<GuardedCopy> copies) override {
    return checked_read_batch(to, copies);
  }
  std::size_t write_batch(std::span<const GuardedCopy> copies) override {
    return checked_write_batch(copies);
  }
  void peer_writes() override { ++the_books().news; }
  void lacks_page(const std::byte* user) override {
    report_missing_page(user, sizeof(std::uint64_t));
  }
};

constinit StrictAuditor the_auditor;

void reset_in_child() {
  Books& books = the_books();
  reset_publishing_after_fork();
  close_staging_file();  // And opens none yet, since a child may close every descriptor first.
  audit_and_unlock(books, [](Books& inherited) {
    for (const auto& [handle, record] : inherited.records) {
      record->inherited = true;
      if (auto* queue = dynamic_cast<CompletionQueueRecord*>(record.get())) {
        queue->polling.reset();
        queue->held_at_arming = 0;
      } else if (auto* receiver = dynamic_cast<ReceiverRecord*>(record.get())) {
        receiver->starved.reset();
        receiver->late_receives = 0;
      }
    }
    inherited.claims.clear();
  });
}

// Libraries that use ours have run their destructors by now.
[[gnu::destructor]] void audit_at_exit() {
  if (auditor() == nullptr) return;
  const NoCancel no_cancel;
  wait_for_publishing();
  // A signal handler that calls exit may have interrupted this very thread within the books.
  Books& books = the_books();
  const Nanoseconds deadline = read_clock() + kSecond;
  while (!books.lock.try_lock()) {
    if (read_clock() > deadline) return;
    sched_yield();
  }
  audit_and_unlock(books, [](Books& last) { check_for_leaks(last, nullptr); });
}

}  // namespace

void enable() {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    open_books();
    pthread_atfork([] { the_books().lock.lock(); }, [] { the_books().lock.unlock(); },
                   reset_in_child);
    installed_auditor = &the_auditor;
  });
}

}  // namespace verbena::strict
