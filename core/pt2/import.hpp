#pragma once

#include "core/model.hpp"
#include "core/operator.hpp"

namespace ferrule::core {

/// Reads what torch.export.save wrote, in PyTorch 2.9 or later. The weights share the file's memory.
Model import_pt2(const Buffer& file, const OperatorTable& custom_operators);

}  // namespace ferrule::core
