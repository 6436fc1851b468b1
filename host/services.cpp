#include "host/services.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>
#include <cstdio>
#include <thread>

#include "core/check.hpp"
#include "host/abi_graph.hpp"

namespace ferrule::host {
namespace {

void parallel_for(const FerruleHost* host, int64_t count, int64_t grain,
                  void (*task)(void*, int64_t, int64_t, uint32_t), void* user) {
  const int64_t ranges = std::min<int64_t>(host->thread_count, count / std::max<int64_t>(grain, 1));
  if (ranges <= 1) {
    if (count > 0) task(user, 0, count, 0);
    return;
  }
  const auto run = [&](int64_t range) {
    task(user, count * range / ranges, count * (range + 1) / ranges, static_cast<uint32_t>(range));
  };
#ifdef FERRULE_PLAIN_THREADS  // ThreadSanitizer cannot see how OpenMP's threads wait for each other.
  std::vector<std::jthread> threads;
  for (int64_t range = 0; range < ranges; ++range) threads.emplace_back(run, range);
#else
  // Always the whole team: libgomp ends the threads that a smaller one leaves out.
#pragma omp parallel for num_threads(host->thread_count) schedule(static, 1)
  for (int64_t range = 0; range < ranges; ++range) run(range);
#endif
}

void release_constant(const FerruleHost* /*host*/, const FerruleValue* constant) {
  if (const auto& bytes = AbiGraph::source_of(*constant).constant) bytes->drop_pages();
}

Services& services_of(const FerruleHost* host) { return *static_cast<Services*>(host->host_data); }

void log_from_plugin(const FerruleHost* host, int32_t level, const char* message) noexcept {
  services_of(host).log(static_cast<LogLevel>(std::clamp(level, FERRULE_LOG_DEBUG, FERRULE_LOG_WARNING)), message);
}

}  // namespace

Services::Services(const Settings& settings) : log_(settings.log) {
  // A child forked while OpenMP's threads exist would wait for them for ever.
  [[maybe_unused]] static const int fork_handler =
      pthread_atfork([] { omp_pause_resource_all(omp_pause_soft); }, nullptr, nullptr);

  abi_.struct_size = sizeof(abi_);
  abi_.thread_count = static_cast<uint32_t>(settings.threads > 0 ? settings.threads : omp_get_max_threads());
  abi_.memory_limit = core::memory_limit();
  abi_.host_data = this;
  abi_.log = &log_from_plugin;
  abi_.parallel_for = &parallel_for;
  abi_.pack = &pack;
  abi_.release_constant = &release_constant;
  abi_.extension = [](const FerruleHost*, const char*) -> const void* { return nullptr; };
}

void Services::log(LogLevel level, std::string_view message) {
  const std::scoped_lock lock(log_mutex_);
  if (log_) {
    log_(level, message);
  } else if (level == LogLevel::kWarning) {
    // Escaped, because it may hold names from the model.
    fmt::print(stderr, "ferrule: warning: {:?}\n", message);
  }
}

void Services::forget_unused_packings() {
  const std::scoped_lock lock(packed_mutex_);
  std::erase_if(packed_, [](const auto& entry) { return entry.second.original.expired(); });
}

const void* Services::pack(const FerruleHost* host, const FerruleValue* constant, const char* packing, uint64_t size,
                           FerruleStatus (*fill)(void*, void*), void* user) noexcept {
  Services& self = services_of(host);
  const core::Value& value = AbiGraph::source_of(*constant);
  if (!value.constant) return nullptr;
  try {
    const std::scoped_lock lock(self.packed_mutex_);
    const PackingKey key{value.constant->data(), fmt::format("{}{}", value.type.to_string(), value.order), packing,
                         size};
    const auto found = self.packed_.find(key);
    if (found != self.packed_.end() && !found->second.original.expired()) return found->second.bytes.data();
    const core::Buffer bytes = self.slabs_.allocate(size);
    if (fill(user, bytes.mutable_data()) != FERRULE_OK) return nullptr;
    self.packed_[key] = {value.constant->lifetime(), bytes};
    value.constant->drop_pages();
    return bytes.data();
  } catch (const std::exception&) {
    return nullptr;
  }
}

}  // namespace ferrule::host
