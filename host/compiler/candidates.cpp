#include "host/compiler/candidates.hpp"

#include <algorithm>

#include "core/data/check.hpp"
#include "host/compiler/pins.hpp"

namespace ferrule::host {

Candidates fallbacks_of(BackendSet& backends) {
  Candidates found;
  for (const std::string& name : {std::string("cpu"), std::string(kReferenceBackend)}) {
    if (backends.registry().find(name) != nullptr) found.backends.push_back(&backends.get(name));
  }
  return found;
}

Candidates candidates_for(const core::Graph& graph, BackendSet& backends, const Request& request) {
  const Backend* const foreign = request.foreign_fallback;
  const auto get = [&](const std::string& name) {
    return foreign != nullptr && is_fallback(name) ? foreign : &backends.get(name);
  };
  const bool is_default = request.backends.empty() && foreign == nullptr;
  Candidates found{
      .backends = {},
      .is_strict = backends.options().is_strict,
      .is_default = is_default,
      .goes_by_estimates = is_default && request.preference.first.empty(),
      .weighs_transfers = request.weighs_transfers && request.preference.first.empty() && !backends.options().is_strict,
      .on_refusal = backends.options().on_refusal,
      .set = &backends,
      .foreign_fallback = foreign};
  std::vector<const Backend*>& order = found.backends;
  const auto add = [&](const Backend* backend) {
    if (std::ranges::count(order, backend) == 0) order.push_back(backend);
  };
  for (const std::string& name : request.backends) add(get(name));
  if (foreign != nullptr && order.empty()) add(foreign);
  if (found.is_default) {
    for (const Registry::Entry& entry : backends.open_all_plugins()) {
      if (entry.defaults.execution == Execution::kNative && !entry.defaults.operators.empty())
        add(&backends.get(entry.library.name));
    }
    std::ranges::stable_sort(order, std::greater(), [](const Backend* backend) { return backend->info().priority; });
  }
  found.preferred = order.size();
  std::ranges::for_each(foreign != nullptr ? std::vector{foreign} : fallbacks_of(backends).backends, add);
  // Without the fallbacks, an island may have nowhere else to go.
  if (foreign != nullptr || backends.registry().find(kReferenceBackend) == nullptr) found.weighs_transfers = false;
  core::check(!order.empty(), "no backend that runs here was found; `ferrule plugins` lists what failed to load");

  std::ranges::stable_partition(order,
                                [&](const Backend* backend) { return backend->name() == request.preference.first; });
  for (const auto& [handle, name] : request.preference.first_choices)
    found.first_choices[handle] = static_cast<size_t>(std::ranges::find(order, name, &Backend::name) - order.begin());
  for (const core::Pin& pin : request.pins) add_pin(found, graph, pin.subject, *get(pin.backend), request.is_for_stage);
  return found;
}

}  // namespace ferrule::host
