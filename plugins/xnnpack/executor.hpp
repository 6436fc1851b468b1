// Runs payloads on the library, with its threads taking turns with the host's.
#pragma once

#include <pthreadpool.h>
#include <sys/types.h>

#include <memory>
#include <mutex>

#include "ferrule/plugin.hpp"

namespace ferrule::xnnpack {

inline constexpr uint32_t kPayloadVersion = 1;

/// One backend's thread pool, started when it is first needed.
class Threads {
 public:
  explicit Threads(uint32_t count) : count_(count) {}
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads();

  /// Null for one thread. A forked child has none of its parent's threads, so it gets another pool.
  pthreadpool_t pool();

 private:
  uint32_t count_;
  std::mutex mutex_;
  pthreadpool_t pool_ = nullptr;
  pid_t process_ = 0;
};

plugin::Executable load(plugin::Host host, const std::shared_ptr<Threads>& threads, const plugin::Partition& partition,
                        const plugin::Payload& payload);

}  // namespace ferrule::xnnpack
