// Reads the command line as people type it. Each function throws an Error that names the cause if it cannot tell what
// is meant.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace ferrule::cli {

/// Spells each long flag in lower case with hyphens, and joins a list that the shell split at a space after a comma.
std::vector<std::string> tidy_words(std::span<char* const> words);

/// The trimmed sides of each NAME=VALUE in a list with commas between them. A value may have commas too.
std::vector<std::pair<std::string, std::string>> parse_pairs(const std::string& text, std::string_view form);

/// "1x3", "1,3", "[1, 3]" and the like.
std::vector<int64_t> parse_shape(const std::string& text);

/// "1.5G", "512 MiB" and the like, in bytes. Every unit is a power of 1024.
size_t parse_size(const std::string& text);

/// "1,000", "1_000" and "1e3" become "1000". Any other text is only trimmed.
std::string plain_count(const std::string& text);

/// "10 s" becomes "10". Any other text is only trimmed.
std::string without_unit(const std::string& text, std::string_view unit);

}  // namespace ferrule::cli
