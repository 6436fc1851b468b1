// The C++20 layer over plugin.h. Header-only, so a plugin built with it still speaks plain C to the host.
#pragma once

#include "ferrule/plugin/backend.hpp"
#include "ferrule/plugin/device.hpp"
#include "ferrule/plugin/elementwise.hpp"
#include "ferrule/plugin/epilogue.hpp"
#include "ferrule/plugin/executable.hpp"
#include "ferrule/plugin/graph_builder.hpp"
#include "ferrule/plugin/graph_loader.hpp"
#include "ferrule/plugin/host.hpp"
#include "ferrule/plugin/matrix_product.hpp"
#include "ferrule/plugin/node.hpp"
#include "ferrule/plugin/quantize_node.hpp"
#include "ferrule/plugin/scratch_layout.hpp"
#include "ferrule/plugin/status.hpp"
#include "ferrule/plugin/visit.hpp"
