#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "core/data/check.hpp"
#include "core/graph/graph.hpp"

namespace ferrule::core {

inline constexpr std::string_view kHasUnsupportedOperators = "the model has unsupported operators";

/// Collects the nodes that are refused, so that the user hears of them all at once.
class Problems {
 public:
  bool empty() const { return places_.empty(); }
  void add(const Origin& origin, const std::string& reason) {
    places_[{origin.target, reason}].push_back(origin.describe(origin.name));
  }

  /// Throws the list, unless it is empty.
  void report(std::string_view headline = kHasUnsupportedOperators) const {
    constexpr size_t kPlacesShown = 5;
    std::string lines;
    for (const auto& [problem, places] : places_) {
      const size_t shown = std::min(places.size(), kPlacesShown);
      lines += fmt::format("\n  {}: {}\n    at {}", problem.first, problem.second,
                           fmt::join(std::span(places).first(shown), ", "));
      if (shown < places.size()) lines += fmt::format(" and {} more", places.size() - shown);
    }
    check(empty(), "{}:{}", headline, lines);
  }

 private:
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> places_;  ///< by target and reason
};

}  // namespace ferrule::core
