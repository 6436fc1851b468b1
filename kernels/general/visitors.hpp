// Visitors for the primitives whose plain form is fast enough, or comes from a library. `reference` and `cpu` share
// them.
#pragma once

#include <vector>

#include "ferrule/plugin.hpp"

namespace ferrule::kernels {

void add_bit_visitors(std::vector<plugin::Visitor>& visitors);
void add_detection_visitors(std::vector<plugin::Visitor>& visitors);
void add_distance_visitors(std::vector<plugin::Visitor>& visitors);
void add_fourier_visitors(std::vector<plugin::Visitor>& visitors);
void add_linear_algebra_visitors(std::vector<plugin::Visitor>& visitors);
void add_scan_visitors(std::vector<plugin::Visitor>& visitors);
void add_search_visitors(std::vector<plugin::Visitor>& visitors);
void add_special_visitors(std::vector<plugin::Visitor>& visitors);

inline void add_general_visitors(std::vector<plugin::Visitor>& visitors) {
  for (const auto add : {add_bit_visitors, add_detection_visitors, add_distance_visitors, add_fourier_visitors,
                         add_linear_algebra_visitors, add_scan_visitors, add_search_visitors, add_special_visitors})
    add(visitors);
}

/// For aten.cumsum, of which `reference` has a version of its own.
void visit_running_sum(plugin::Visit& visit, const plugin::Node& node);

}  // namespace ferrule::kernels
