#include "core/context.h"

#include <pthread.h>

#include <mutex>

#include "core/address_handle.h"
#include "core/auditor.h"
#include "core/memory_region.h"
#include "core/profile_checks.h"
#include "core/queue_pair.h"
#include "core/shared_budget.h"
#include "core/shared_receive_queue.h"

namespace verbena {
namespace {

// Guards the lists of contexts and objects, and is held across fork so that a child can walk them.
constinit std::mutex lists_mutex;
constinit Context* first_open = nullptr;

// Under --strict its memory is kept, so that a later use of it can be recognised.
template <class Doomed>
void dispose_of(Doomed& doomed) {
  if (auditor() == nullptr) return delete &doomed;
  void* storage = dynamic_cast<void*>(&doomed);
  doomed.~Doomed();
  auditor()->quarantine(storage);
}

}  // namespace

Context::Context(Device& device) : verbs_context{} {
  sz = sizeof(verbs_context);
  context.device = &device;
  context.cmd_fd = -1;
  context.async_fd = -1;
  context.abi_compat = __VERBS_ABI_IS_EXTENDED;  // NOLINT(performance-no-int-to-ptr)
}

Context::~Context() = default;

void Context::take_on(const Profile& profile, std::string_view fabric) {
  profile_ = &profile;
  shared_budget_ = std::make_unique<SharedBudget>(fabric, device().name);
}

Result<Context*> Context::open(Device& device) {
  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] {
    pthread_atfork([] { lists_mutex.lock(); }, [] { lists_mutex.unlock(); }, reset_all_after_fork);
  });

  Made<Context> made = device.open();
  if (!made) return pass_on(made);
  Context& opened = **made;
  Result<ibv_device_attr_ex> attributes = opened.read_attributes();
  if (!attributes) return pass_on(attributes);
  opened.attributes_ = *attributes;
  if (auditor() != nullptr) auditor()->opened(opened);

  const std::scoped_lock locked(lists_mutex);
  opened.next_open_ = std::exchange(first_open, &opened);
  return made->release();
}

void Context::close(Context& context) {
  // Users are newer than what they use, except after a bind or a re-registration, so it may take
  // another round. Once a round frees nothing, the device's refusals are ignored.
  context.closing_ = true;
  if (auditor() != nullptr) auditor()->closing(context);
  for (bool insist = false; context.newest_ != nullptr;) {
    bool freed = false;
    for (Object* object = context.newest_; object != nullptr;) {
      Object* older = object->older_;
      if (!object->in_use() && (object->retire() || insist)) {
        context.delist(*object);
        dispose_of(*object);
        freed = true;
      }
      object = older;
    }
    insist = insist || !freed;
  }
  {
    const std::scoped_lock locked(lists_mutex);
    Context** link = &first_open;
    while (*link != &context) link = &(*link)->next_open_;
    *link = context.next_open_;
  }
  if (auditor() != nullptr) auditor()->closed(context);
  dispose_of(context);
}

void Context::reset_all_after_fork() {
  reset_explanations_after_fork();
  for (Context* open = first_open; open != nullptr; open = open->next_open_) {
    if (open->shared_budget_ != nullptr) open->shared_budget_->after_fork();
    open->after_fork();
    for (Object* object = open->newest_; object != nullptr; object = object->older_) {
      object->is_in_shared_budget_ = false;
      object->after_fork();
    }
  }
  lists_mutex.unlock();
}

void Context::enlist(Object& object) {
  note_created(object.kind_);
  if (auditor() != nullptr) auditor()->created(object);
  ++tallies_[static_cast<std::size_t>(object.kind_)].live;
  const std::scoped_lock locked(lists_mutex);
  object.is_in_shared_budget_ = shared_budget_ != nullptr;
  if (object.is_in_shared_budget_) shared_budget_->add(object.kind_, 1);
  object.older_ = std::exchange(newest_, &object);
  if (object.older_ != nullptr) object.older_->newer_ = &object;
}

void Context::delist(Object& object) {
  if (auditor() != nullptr) auditor()->destroyed(object);
  --tallies_[static_cast<std::size_t>(object.kind_)].live;
  const std::scoped_lock locked(lists_mutex);
  if (object.is_in_shared_budget_) shared_budget_->add(object.kind_, -1);
  (object.newer_ != nullptr ? object.newer_->older_ : newest_) = object.older_;
  if (object.older_ != nullptr) object.older_->newer_ = object.newer_;
}

Result<void> Context::destroy(Object& object) {
  if (object.in_use()) return explain_busy(object);
  VERBENA_TRY(object.retire());
  object.wait_for_acknowledgements();
  delist(object);
  dispose_of(object);
  return {};
}

Failure Context::explain_busy(const Object& object) const {
  const std::scoped_lock locked(lists_mutex);
  const Object* example = nullptr;
  unsigned count = 0;
  for (const Object* user = newest_; user != nullptr; user = user->older_) {
    if (!user->uses(object)) continue;
    example = user;
    ++count;
  }
  const std::string first = example != nullptr ? describe(example->subject()) : "a new object";
  if (count <= 1) return fail(EBUSY, "still in use by {}; destroy that first", first);
  return fail(EBUSY, "still in use by {} and {} more; destroy those first", first, count - 1);
}

Result<void> Context::check_port(std::uint32_t port) const {
  if (port >= 1 && port <= limits().phys_port_cnt) return {};
  return fail(EINVAL, "there is no port {}: ports count from 1, and phys_port_cnt is {}", port,
              limits().phys_port_cnt);
}

Result<void> Context::check_owns(const Object& object, const char* field) const {
  if (&object.owner() == this) return {};
  return fail(EINVAL, "{} ({}) belongs to another context; objects work only with their own", field,
              describe(object.subject()));
}

Result<void> Context::check_budget(Kind kind, int limit, Figure figure) const {
  const int live = tallies_[static_cast<std::size_t>(kind)].live;
  if (live >= limit) {
    return fail(ENOMEM, "all {} that {} allows{} exist; destroy some first", limit,
                rule_of(figure).name, limit_origin(profile_, figure, limit));
  }
  if (profile_ == nullptr || !(*profile_)[figure]) return {};
  const std::int64_t elsewhere = shared_budget_->held_by_others(kind);
  const std::int64_t in_all = shared_budget_->held_here(kind) + elsewhere;
  const std::int64_t allowed = profile_->cap(figure, in_all + 1);
  if (in_all < allowed) return {};
  return fail(
      ENOMEM,
      "all {} that {} allows in profile {} exist, {} of them in the device's other contexts "
      "and processes",
      allowed, rule_of(figure).name, profile_->name, elsewhere);
}

Failure Context::lacks(const char* feature) const {
  Failure failure =
      fail(EOPNOTSUPP, "{} has no {}", static_cast<const char*>(device().name), feature);
  return with_voice(Voice::kUnlessCreatedLater, std::move(failure));
}

Made<SharedReceiveQueue> Context::make_shared_receive_queue(ibv_srq_init_attr_ex& /*attr*/) {
  return lacks("shared receive queues");
}

Made<AddressHandle> Context::make_address_handle(ProtectionDomain& /*domain*/,
                                                 const ibv_ah_attr& /*attr*/) {
  return lacks("address handles");
}

Made<MemoryWindow> Context::make_memory_window(ProtectionDomain& /*domain*/, ibv_mw_type /*type*/) {
  return lacks("memory windows");
}

Made<DeviceMemory> Context::make_device_memory(const ibv_alloc_dm_attr& /*attr*/) {
  return lacks("device memory");
}

Made<XrcDomain> Context::make_xrc_domain(int /*descriptor*/, int /*open_flags*/) {
  return lacks("XRC");
}

Made<QueuePair> Context::open_queue_pair(const ibv_qp_open_attr& /*attr*/) { return lacks("XRC"); }

Result<void> Context::prefetch(ProtectionDomain& /*domain*/, ibv_advise_mr_advice /*advice*/,
                               std::span<const ibv_sge> /*ranges*/) {
  return lacks("prefetching of on-demand pages");
}

Result<Nanoseconds> Context::read_device_clock() { return lacks("readable clock"); }

}  // namespace verbena
