#include "providers/kernel_providers.h"

#include <array>

#include "providers/bnxt_re/provider.h"
#include "providers/cxgb4/provider.h"
#include "providers/rxe/provider.h"

namespace verbena {
namespace {

constexpr std::array kKernelProviders = {
    &rxe::kProvider,
    &bnxt_re::kProvider,
    &cxgb4::kProvider,
};

}  // namespace

void add_kernel_devices(std::vector<std::unique_ptr<Device>>& devices) {
  for (auto& device : uverbs::find_devices(kKernelProviders)) devices.push_back(std::move(device));
}

}  // namespace verbena
