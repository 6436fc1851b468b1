#pragma once

#include <string>
#include <vector>

namespace ferrule::fuzz {

/// Sound inputs for a target, made from the fixtures and from conformance cases.
std::vector<std::string> seeds_of(const std::string& target);

}  // namespace ferrule::fuzz
