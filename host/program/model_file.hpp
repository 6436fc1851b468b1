// Which parts of a model's file must be in memory, and which may stay on disk until they are needed again.
#pragma once

#include <vector>

#include "core/program/model.hpp"
#include "host/runtime/plan.hpp"

namespace ferrule::host {

/// The mapped file that the model came from. Empty if the model refers to none.
core::Buffer mapped_file_of(const core::Model& model);

std::vector<core::Buffer> samples_of(const core::Model& model);
std::vector<core::Buffer> payloads_of(const core::Lowering& lowering);
/// The states' first values, and every constant but those that all their users have released.
std::vector<core::Buffer> constants_read_by(const Plan& plan);

}  // namespace ferrule::host
