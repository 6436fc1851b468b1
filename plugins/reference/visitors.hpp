#pragma once

#include <vector>

#include "ferrule/plugin.hpp"

namespace ferrule::reference {

void add_elementwise_visitors(std::vector<plugin::Visitor>& visitors);
/// Movement, reductions and layers.
void add_structure_visitors(std::vector<plugin::Visitor>& visitors);

}  // namespace ferrule::reference
