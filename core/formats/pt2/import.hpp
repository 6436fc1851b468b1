#pragma once

#include <string_view>

#include "core/program/model.hpp"
#include "core/graph/operator.hpp"

namespace ferrule::core {

/// Reads what torch.export.save wrote, in PyTorch 2.6 or later. The weights share the file's memory. `name` picks one
/// of several models.
Model import_pt2(const Buffer& file, const OperatorTable& custom_operators, std::string_view name = {});

}  // namespace ferrule::core
