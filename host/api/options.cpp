#include <algorithm>
#include <utility>

#include "access.hpp"
#include "core/data/check.hpp"
#include "host/backends/names.hpp"

namespace ferrule {

Options::Options() : impl_(std::make_unique<Impl>()) {}
Options::Options(const Options& other) : impl_(std::make_unique<Impl>(*other.impl_)) {}
Options::~Options() = default;

Options& Options::operator=(const Options& other) {
  if (this != &other) *impl_ = *other.impl_;
  return *this;
}

Options& Options::backends(std::vector<std::string> names) {
  std::vector<std::string> backends;
  for (const std::string& typed : names) std::ranges::move(host::backend_names(typed), std::back_inserter(backends));
  // A list of blanks stays, to be refused: it is more likely a mistake than a wish for the default.
  impl_->backends = std::move(backends.empty() ? names : backends);
  return *this;
}

Options& Options::pin(std::string module_or_operator, std::string backend) {
  backend = host::plain_name(backend);
  impl_->pins.push_back({std::move(module_or_operator), std::move(backend)});
  return *this;
}

Options& Options::strict(bool is_strict) {
  impl_->is_strict = is_strict;
  return *this;
}

Options& Options::tune(bool tunes) {
  impl_->tunes = tunes;
  return *this;
}

Options& Options::model(std::string name) {
  impl_->model_name = std::move(name);
  return *this;
}

Options& Options::shapes(std::map<std::string, std::vector<int64_t>> by_input) {
  impl_->shapes.push_back(std::move(by_input));
  return *this;
}

Options& Options::forbid_new_shapes(bool forbids) {
  impl_->allows_new_shapes = !forbids;
  return *this;
}

Options& Options::shape_cache_size(size_t bytes) {
  impl_->shape_cache_size = bytes;
  return *this;
}

Options& Options::for_executorch(bool is_for_executorch) {
  impl_->is_for_executorch = is_for_executorch;
  return *this;
}

Options& Options::defer_loading(bool defers) {
  impl_->defers_loading = defers;
  return *this;
}

Options& Options::set(std::string_view key, std::string value) {
  impl_->set_option(key, std::move(value));
  return *this;
}

Options& Options::threads(int count) {
  constexpr int kMaxThreads = 1024;
  core::check(count >= 0 && count <= kMaxThreads, "the number of threads must be from 0 to {}, not {}", kMaxThreads,
              count);
  impl_->threads = count;
  return *this;
}

Options& Options::log(std::function<void(LogLevel, std::string_view)> handler) {
  impl_->log = std::move(handler);
  return *this;
}

}  // namespace ferrule
