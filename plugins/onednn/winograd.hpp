// 3x3 convolution as Winograd's F(2x2, 3x3): 16 matrix products in oneDNN, with 4/9 of the multiplications.
#pragma once

#include "ferrule/plugin.hpp"

namespace ferrule::onednn {

bool suits_winograd(const plugin::Node& node, const plugin::Epilogue& epilogue);
void run_winograd(plugin::Visit& visit, const plugin::Node& node, const plugin::Epilogue& epilogue);

}  // namespace ferrule::onednn
