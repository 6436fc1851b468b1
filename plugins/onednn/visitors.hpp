#pragma once

#include "ferrule/plugin.hpp"

namespace ferrule::onednn {

void visit_convolution(plugin::Visit& visit, const plugin::Node& node);
void visit_matrix_product(plugin::Visit& visit, const plugin::Node& node);

}  // namespace ferrule::onednn
