#pragma once

#include <span>
#include <vector>

#include "host/runtime/runner.hpp"

namespace ferrule::host {

/// Makes so many calls of the runner's plan, and says when each task ran in each.
std::vector<StepProfile> profile(Runner& runner, std::span<const Binding> inputs, std::span<const Binding> outputs,
                                 size_t calls);

}  // namespace ferrule::host
