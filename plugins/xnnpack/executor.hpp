// Runs payloads on the library, with its threads taking turns with the host's.
#pragma once

#include <memory>

#include "ferrule/plugin.hpp"
#include "threads.hpp"

namespace ferrule::xnnpack {

inline constexpr uint32_t kPayloadVersion = 1;

plugin::Executable load(plugin::Host host, const std::shared_ptr<Threads>& threads, const plugin::Partition& partition,
                        const plugin::Payload& payload);

}  // namespace ferrule::xnnpack
