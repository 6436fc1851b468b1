// From a file's bytes to a model, whatever kind of file it is.
#pragma once

#include <filesystem>
#include <string_view>

#include "core/program/model.hpp"
#include "host/backends/registry.hpp"

namespace ferrule::host {

/// A .frl needs its backends and whatever declares its operators. Any other file may need any plugin.
void open_plugins_for(const core::Buffer& file, const Registry& registry);

/// With the plugins that are open, reads a .pt2, a .frl, a .pte, or a file in the format of a plugin. `name` picks one
/// of several models in a .pt2, or a method of a .pte. The path is the file's, if it has one.
core::Model read_model(const core::Buffer& file, const Registry& registry, std::string_view name = {},
                       const std::filesystem::path& path = {});

}  // namespace ferrule::host
