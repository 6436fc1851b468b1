// The folder of `run -o`.
#pragma once

#include <filesystem>
#include <vector>

#include "arguments.hpp"

namespace ferrule::cli {

/// Writes output_0.npy and so on, and removes what an earlier run with more outputs left behind them. Throws, with
/// nothing changed, if the folder has such a file that may be the user's own.
void save_outputs(const std::vector<Tensor>& outputs, const Arguments& arguments);

}  // namespace ferrule::cli
