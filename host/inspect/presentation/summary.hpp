// A placement in a few figures.
#pragma once

#include <string>
#include <vector>

#include "ferrule/reports.hpp"

namespace ferrule::presentation {

struct Summary {
  struct Share {
    std::string backend;
    size_t nodes = 0;
    size_t partitions = 0;
    double operations = 0;
  };
  /// Reasons that differ only in their numbers.
  struct Reason {
    std::string backend;
    std::string example;
    size_t count = 0;
    bool varies = false;
  };

  explicit Summary(const std::vector<NodeInfo>& nodes);

  Share total;
  std::vector<Share> shares;  ///< the most nodes first
  size_t border_tensors = 0;  ///< that one backend makes and another reads
  double border_bytes = 0;
  size_t layout_conversions = 0;
  size_t dtype_conversions = 0;
  size_t quantize_conversions = 0;  ///< in either direction
  std::vector<Transfer> transfers;
  std::vector<Reason> reasons;  ///< the most frequent first
};

}  // namespace ferrule::presentation
