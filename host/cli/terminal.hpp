// Everything the command prints goes through here, because names from a model must not reach a terminal as codes.
#pragma once

#include <fmt/format.h>

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/reports.hpp"

namespace ferrule::cli {

using Json = nlohmann::ordered_json;

/// One line to stdout.
void say(std::string_view line);
/// "kind: message" to stderr. The message may have several lines.
void tell(std::string_view kind, std::string_view message);
/// To stdout, with the columns aligned.
void say_table(const std::vector<std::vector<std::string>>& rows, std::string_view indent = "");
void say_json(const Json& json);

/// Replaces the last such line on stderr, if that is a terminal. An empty one clears it.
void show_progress(std::string_view line);

/// Quoted for a shell, if it needs to be.
std::string shell_word(const std::string& word);
/// "1 node", "2 nodes"
std::string counted(size_t count, std::string_view noun);
/// "float32[1, 3]"
std::string type_text(const TensorInfo& tensor);

}  // namespace ferrule::cli
