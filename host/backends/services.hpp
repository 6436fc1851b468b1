#pragma once

#include <mutex>
#include <set>
#include <string>

#include "ferrule/plugin.h"
#include "host/backends/options.hpp"
#include "host/backends/packed_constants.hpp"

namespace ferrule::host {

/// What the host offers the backends of one program: a log, threads and the packed-weight cache.
class Services {
 public:
  explicit Services(const Options& options);
  Services(const Services&) = delete;
  Services& operator=(const Services&) = delete;
  ~Services() = default;

  const FerruleHost* abi() const { return &abi_; }
  void log(LogLevel level, std::string_view message);
  PackedConstants& packed_constants() { return packed_; }
  /// The data of the mapped constants that plugins have packed or released since this was last called.
  std::set<const void*> take_released();

 private:
  static void parallel_for(const FerruleHost* host, int64_t count, int64_t grain,
                           void (*task)(void*, int64_t, int64_t, uint32_t), void* user) noexcept;
  static const void* pack(const FerruleHost* host, const FerruleValue* constant, const char* packing, uint64_t size,
                          FerruleStatus (*fill)(void*, void*), void* user) noexcept;
  static FerruleStatus pack_on_device(const FerruleHost* host, const FerruleDevice* device,
                                      const FerruleValue* constant, const char* packing, uint64_t size,
                                      FerruleStatus (*fill)(void*, void*), void* user, void** buffer, uint64_t* offset,
                                      FerruleError* error) noexcept;
  static void release_constant(const FerruleHost* host, const FerruleValue* constant) noexcept;

  FerruleHost abi_{};
  int cores_;
  std::function<void(LogLevel, std::string_view)> log_;
  std::mutex log_mutex_;
  PackedConstants packed_;
  std::set<const void*> released_;
  std::mutex released_mutex_;  ///< A plugin may release a constant while it fills a packing.
};

}  // namespace ferrule::host
