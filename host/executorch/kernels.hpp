// ExecuTorch's portable kernels, which run all that no delegate takes.
#pragma once

#include "host/backends/plugin_library.hpp"
#include "host/executorch/tensors.hpp"

namespace ferrule::host::executorch {

/// A backend that stands for the kernels during placement. It takes its operands in C order, and makes no payload.
const PluginLibrary& kernel_library();

/// For a node that this backend took. Throws the reason if the kernels cannot express its arguments.
void call_kernels(Tensors& tensors, const core::Node& node);

}  // namespace ferrule::host::executorch
