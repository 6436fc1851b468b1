#pragma once

#include <vector>

#include "arguments.hpp"

namespace ferrule::cli {

/// The arrays given with -i, in the model's order and dtypes; without any, the model's samples.
std::vector<Tensor> read_inputs(const Program& program, const Arguments& arguments);

bool is_given_as_input(const std::filesystem::path& file, const Arguments& arguments);

}  // namespace ferrule::cli
