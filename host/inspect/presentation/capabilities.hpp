#pragma once

#include "text.hpp"

namespace ferrule::presentation {

std::string execution_text(Execution execution);
/// "qint8" stands for integer nodes on int8.
std::vector<std::string> dtype_names(const OperatorInfo& op);

Json json_of(const PluginInfo& plugin);
/// The dtypes of each operator.
Json operators_json(const PluginInfo& plugin);

}  // namespace ferrule::presentation
