#include "host/backends/services.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <utility>

#include "core/data/check.hpp"
#include "core/data/machine.hpp"
#include "host/backends/abi_call.hpp"
#include "host/backends/abi_graph.hpp"
#include "host/backends/thread_pool.hpp"

namespace ferrule::host {
namespace {

/// OpenMP's variable counts, because schedulers such as Ray and Slurm set it to a worker's share of the machine.
int default_thread_count(int cores) {
  const char* const text = std::getenv("OMP_NUM_THREADS");  // NOLINT(concurrency-mt-unsafe): Ferrule sets none
  int wanted = 0;
  if (text != nullptr) std::istringstream(text) >> wanted;
  return wanted > 0 ? wanted : cores;
}

Services& services_of(const FerruleHost* host) { return *static_cast<Services*>(host->host_data); }

void log_from_plugin(const FerruleHost* host, int32_t level, const char* message) noexcept {
  services_of(host).log(static_cast<LogLevel>(std::clamp(level, FERRULE_LOG_DEBUG, FERRULE_LOG_WARNING)), message);
}

PackedConstants::Fill filling(FerruleStatus (*fill)(void*, void*), void* user) {
  if (fill == nullptr) return {};
  return [=](void* packed) { core::check(fill(user, packed) == FERRULE_OK, "packing a constant failed"); };
}

}  // namespace

Services::Services(const Options& options) : cores_(core::usable_cores()), log_(options.log) {
  abi_.struct_size = sizeof(abi_);
  abi_.thread_count = static_cast<uint32_t>(options.threads > 0 ? options.threads : default_thread_count(cores_));
  abi_.memory_limit = core::memory_limit();
  abi_.host_data = this;
  abi_.log = &log_from_plugin;
  abi_.parallel_for = &parallel_for;
  abi_.pack = &pack;
  abi_.pack_on_device = &pack_on_device;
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

std::set<const void*> Services::take_released() {
  const std::scoped_lock lock(released_mutex_);
  return std::exchange(released_, {});
}

void Services::release_constant(const FerruleHost* host, const FerruleValue* constant) noexcept {
  const std::optional<core::Buffer>& bytes = AbiGraph::source_of(*constant).constant;
  if (!bytes || !bytes->is_mapped()) return;
  bytes->drop_pages();
  Services& self = services_of(host);
  const std::scoped_lock lock(self.released_mutex_);
  self.released_.insert(bytes->data());
}

void Services::parallel_for(const FerruleHost* host, int64_t count, int64_t grain,
                            void (*task)(void*, int64_t, int64_t, uint32_t), void* user) noexcept {
  const int64_t ranges = std::min<int64_t>(host->thread_count, count / std::max<int64_t>(grain, 1));
  if (ranges > 1) return run_in_parallel({count, ranges, task, user}, services_of(host).cores_);
  if (count > 0) task(user, 0, count, 0);
}

const void* Services::pack(const FerruleHost* host, const FerruleValue* constant, const char* packing, uint64_t size,
                           FerruleStatus (*fill)(void*, void*), void* user) noexcept {
  try {
    const Memory form =
        services_of(host).packed_.form_of(AbiGraph::source_of(*constant), nullptr, packing, size, filling(fill, user));
    release_constant(host, constant);
    return form.address.data;
  } catch (const std::exception&) {
    return nullptr;
  }
}

FerruleStatus Services::pack_on_device(const FerruleHost* host, const FerruleDevice* device,
                                       const FerruleValue* constant, const char* packing, uint64_t size,
                                       FerruleStatus (*fill)(void*, void*), void* user, void** buffer, uint64_t* offset,
                                       FerruleError* error) noexcept {
  try {
    const Memory form = services_of(host).packed_.form_of(AbiGraph::source_of(*constant), &Device::of(*device, ""),
                                                          text_or_empty(packing), size, filling(fill, user));
    release_constant(host, constant);
    *buffer = form.address.data;
    *offset = form.address.offset;
    return FERRULE_OK;
  } catch (const std::exception& failure) {
    return ferrule_report(error, FERRULE_FAILED, "%s", failure.what());
  }
}

}  // namespace ferrule::host
