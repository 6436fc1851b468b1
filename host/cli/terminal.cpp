#include "terminal.hpp"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdio>

namespace ferrule::cli {

using presentation::printable;
using presentation::Text;

void say(const Text& text) { fmt::print("{}", text.str()); }
void say(std::string_view line) { say(Text().line(line)); }

void tell(std::string_view kind, std::string_view message) {
  std::fflush(stdout);  // so that the two streams keep their order in one log

  fmt::print(stderr, "{}: {}\n", kind, printable(message, true));
}

void say_table(const presentation::Rows& rows, std::string_view indent) { say(Text().table(rows, indent)); }

void say_json(const Json& json) { fmt::print("{}\n", presentation::json_text(json, 2)); }

void show_progress(std::string_view line) {
  constexpr size_t kWidth = 79;
  if (isatty(STDERR_FILENO) != 0) fmt::print(stderr, "\r\x1b[K{}", printable(line).substr(0, kWidth));
}

std::string shell_word(const std::string& word) {
  const auto is_plain = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("_-+=.,:/").find(letter) != std::string_view::npos;
  };
  if (std::ranges::all_of(word, is_plain)) return word;
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return text + "'";
}

}  // namespace ferrule::cli
