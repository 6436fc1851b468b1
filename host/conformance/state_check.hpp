#pragma once

#include <functional>
#include <span>

#include "host/runtime/runner.hpp"

namespace ferrule::conformance {

/// Throws a Fault unless these are the right outputs for these inputs. `when` starts its message.
using Judge = std::function<void(std::span<const core::Tensor> inputs, std::span<const core::Tensor> outputs,
                                 std::string_view when)>;

/// If an output has the type of an input, makes the two a state, and calls that model three times and again after a
/// reset. Each call must give what the plan gives for the same numbers as plain inputs, or else satisfy the judge.
void check_as_state(const host::Plan& plan, std::span<const core::Tensor> inputs, host::BackendSet& backends,
                    const Judge& judge);

}  // namespace ferrule::conformance
