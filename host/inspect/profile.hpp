#pragma once

#include <functional>
#include <vector>

#include "host/runtime/runner.hpp"

namespace ferrule::host {

/// Makes so many calls, and says when each task ran in each. One that runs several times in a call, as in a loop, has
/// its first start and the sum of its times.
std::vector<StepProfile> profile(const std::function<void(Runner::Watcher&)>& call, size_t calls);

}  // namespace ferrule::host
