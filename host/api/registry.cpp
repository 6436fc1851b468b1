#include <algorithm>
#include <array>

#include "access.hpp"
#include "core/data/atomic_file.hpp"
#include "core/operators/table.hpp"
#include "fork_gate.hpp"
#include "host/backends/names.hpp"

namespace ferrule {

std::string_view version() { return FERRULE_VERSION; }
std::filesystem::path installation_prefix() { return host::library_folder().parent_path(); }

void set_memory_limit(size_t bytes) { core::set_memory_limit(bytes); }

void write_file(const std::filesystem::path& path, std::string_view contents) {
  core::write_atomically(path, std::array{std::as_bytes(std::span(contents))});
}

Registry::Registry(const std::vector<std::filesystem::path>& folders, Search search)
    : impl_(std::make_shared<Impl>(with_trials(host::find_plugin_files(folders, search)))) {}

Registry Registry::screened(std::chrono::milliseconds time_limit) const {
  Registry safe = *this;
  safe.impl_ = std::make_shared<Impl>(screen(impl_->files(), time_limit));
  return safe;
}

std::vector<PluginInfo> Registry::plugins() const {
  const ForkGate::Pass pass;
  return impl_->list().plugins;
}

PluginInfo Registry::plugin(std::string_view name, const Options& options) const {
  const ForkGate::Pass pass;
  impl_->open_all();
  return host::BackendSet(impl_, *Access::impl(options)).get(host::plain_name(name)).info();
}

std::vector<PluginFailure> Registry::failures() const {
  const ForkGate::Pass pass;
  return impl_->list().failures;
}

std::vector<OperatorSignature> Registry::signatures() const {
  const ForkGate::Pass pass;
  impl_->open_all();
  std::vector<OperatorSignature> found;
  for (const core::OperatorTable* table : {&core::builtin_operators(), &impl_->custom_operators()}) {
    for (const auto& [target, op] : *table) {
      if (op.kind == core::Operator::Kind::kSpelling || op.traits.is_opaque) continue;
      OperatorSignature& signature = found.emplace_back(OperatorSignature{target, {}});
      for (const core::Parameter& parameter : op.parameters)
        signature.arguments.push_back({parameter.name, parameter.type_for_visitors()});
    }
  }
  std::ranges::stable_sort(found, {}, &OperatorSignature::target);
  return found;
}

}  // namespace ferrule
