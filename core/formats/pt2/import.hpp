#pragma once

#include <string_view>

#include "core/graph/operator.hpp"
#include "core/program/model.hpp"

namespace ferrule::core {

/// Reads what torch.export.save wrote, in PyTorch 2.6 or later. The weights share the file's memory. `name` picks one
/// of several models.
Model import_pt2(const Buffer& file, const OperatorTable& custom_operators, std::string_view name = {});

/// The StoredExportReader for read_program().
void migrate_stored_export(std::string_view json, const std::map<std::string, Tensor>& weights,
                           const OperatorTable& custom_operators, Model& model);

}  // namespace ferrule::core
