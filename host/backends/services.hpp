#pragma once

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <tuple>

#include "core/data/buffer.hpp"
#include "ferrule/plugin.h"
#include "host/backends/options.hpp"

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
  void forget_unused_packings();
  /// The data of the mapped constants that plugins have packed or released since this was last called.
  std::set<const void*> take_released();

 private:
  struct Packed {
    std::weak_ptr<const void> original;  ///< Once that is gone, its address in the key may be another's.
    core::Buffer bytes;
  };
  /// The original's address and view (dtype, shape and order), then the packing and its size.
  using PackingKey = std::tuple<const void*, std::string, std::string, uint64_t>;

  static void parallel_for(const FerruleHost* host, int64_t count, int64_t grain,
                           void (*task)(void*, int64_t, int64_t, uint32_t), void* user) noexcept;
  static const void* pack(const FerruleHost* host, const FerruleValue* constant, const char* packing, uint64_t size,
                          FerruleStatus (*fill)(void*, void*), void* user) noexcept;
  static void release_constant(const FerruleHost* host, const FerruleValue* constant) noexcept;

  FerruleHost abi_{};
  int cores_;
  std::function<void(LogLevel, std::string_view)> log_;
  std::mutex log_mutex_;
  std::map<PackingKey, Packed> packed_;
  core::Slabs slabs_;
  std::mutex packed_mutex_;
  std::set<const void*> released_;
  std::mutex released_mutex_;  ///< A plugin may release a constant while it fills a packing.
};

}  // namespace ferrule::host
