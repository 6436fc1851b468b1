#include <array>

#include "core/atomic_file.hpp"
#include "host/api/access.hpp"

namespace ferrule {

std::string_view version() { return FERRULE_VERSION; }
std::filesystem::path installation_prefix() { return host::library_folder().parent_path(); }

void write_file(const std::filesystem::path& path, std::string_view contents) {
  core::write_atomically(path, std::array{std::as_bytes(std::span(contents))});
}

Registry::Registry(const std::vector<std::filesystem::path>& folders, Search search)
    : impl_(std::make_shared<Impl>(Impl{host::Catalog::discover(folders, search)})) {}

std::vector<PluginInfo> Registry::plugins() const {
  std::vector<PluginInfo> found;
  for (const host::Catalog::Entry& entry : impl_->entries()) found.push_back(entry.defaults);
  return found;
}

PluginInfo Registry::plugin(std::string_view name, const Options& options) const {
  return host::BackendSet(impl_, *Access::impl(options)).get(std::string(name)).info();
}

std::vector<PluginFailure> Registry::failures() const { return impl_->failures(); }

}  // namespace ferrule
