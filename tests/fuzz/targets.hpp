// Each target takes bytes as far as they go: through a parser, and where they are a model, through a call of it.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "host/backends/registry.hpp"

namespace ferrule::fuzz {

using Target = void (*)(const core::Buffer& input);

const std::map<std::string, Target, std::less<>>& targets();

/// Returns false for a refusal in words. Any other exception is a finding, and passes through.
bool accepts(Target target, std::string_view input);

/// The shipped plugins.
const std::shared_ptr<const host::Registry>& registry();

/// A zip archive with neither compression nor checksums, which a mutation would break.
std::string plain_zip(const std::map<std::string, std::string>& entries);

}  // namespace ferrule::fuzz
