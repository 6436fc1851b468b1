// ExecuTorch's `llama` kernels for attention over a cache, whose tensors are [batch, position, head, feature].
#pragma once

#include <string>

#include "core/formats/pte/method_values.hpp"

namespace ferrule::core::pte {

/// The arguments are without the result. Throws for another kernel.
ValueId call_decoder_kernel(MethodValues& values, const std::string& kernel, const Indices& arguments);

}  // namespace ferrule::core::pte
