#include "core/config.h"

#include <atomic>
#include <utility>

namespace verbena {
namespace {

// Never freed: other threads, and the program's own destructors, may use it during exit.
constinit std::atomic<const Config*> loaded_config{nullptr};
constinit std::atomic<const Config*> default_config{nullptr};

// There is no lock for a fork to leave held: of threads that race, the first wins.
const Config& publish_config(std::atomic<const Config*>& place, Config config) {
  auto made = std::make_unique<const Config>(std::move(config));
  const Config* earlier = nullptr;
  return place.compare_exchange_strong(earlier, made.get()) ? *made.release() : *earlier;
}

}  // namespace

bool has_process_config() { return loaded_config.load() != nullptr; }

void set_process_config(Config config) { publish_config(loaded_config, std::move(config)); }

const Config& process_config() {
  if (const Config* loaded = loaded_config.load()) return *loaded;
  const Config* defaults = default_config.load();
  return defaults != nullptr ? *defaults : publish_config(default_config, {});
}

}  // namespace verbena
