#pragma once

#include <span>

#include "host/program/program.hpp"

namespace ferrule::host {

/// See Program::verify. The inputs must fit the model, which may write to them.
Verification verify(Program& model, std::span<const core::Tensor> inputs, const VerifyOptions& options);

}  // namespace ferrule::host
