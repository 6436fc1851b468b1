// Everything the command prints goes through here, because names from a model must not reach a terminal as codes.
#pragma once

#include <string>
#include <string_view>

#include "host/inspect/presentation/text.hpp"

namespace ferrule::cli {

using presentation::counted;
using presentation::Json;
using presentation::type_text;

void say(const presentation::Text& text);
/// One line to stdout.
void say(std::string_view line);
/// "kind: message" to stderr. The message may have several lines.
void tell(std::string_view kind, std::string_view message);
/// To stdout, with the columns aligned.
void say_table(const presentation::Rows& rows, std::string_view indent = "");
void say_json(const Json& json);

/// Replaces the last such line on stderr, if that is a terminal. An empty one clears it.
void show_progress(std::string_view line);

/// Quoted for a shell, if it needs to be.
std::string shell_word(const std::string& word);

}  // namespace ferrule::cli
