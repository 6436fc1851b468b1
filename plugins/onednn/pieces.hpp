// Cuts a problem into smaller ones, for the host's threads. oneDNN's own are OpenMP's, which spin while they wait for
// each other, and so collapse on a crowded machine.
#pragma once

#include <vector>

#include "primitive.hpp"

namespace ferrule::onednn {

/// At most `most` problems, which together write the output once. Their inputs and outputs are dense.
std::vector<Problem> pieces_of(const Problem& whole, int64_t most);

}  // namespace ferrule::onednn
