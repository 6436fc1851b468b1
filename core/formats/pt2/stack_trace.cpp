// A frame is `File "<path>", line <number>, in <function>`, and then the code if Python could read it.
#include "core/formats/pt2/stack_trace.hpp"

#include <algorithm>
#include <charconv>

#include "core/data/check.hpp"

namespace ferrule::core {
namespace {

constexpr size_t kLongestText = 255;
constexpr std::string_view kFile = "File \"";
constexpr std::string_view kLine = "\", line ";

/// Takes the first line off the text, and returns it without its indentation.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line.substr(std::min(line.find_first_not_of(' '), line.size()));
}

bool is_pytorchs(std::string_view path) {
  return path.find("-packages/torch/") != std::string_view::npos ||
         path.find("-packages\\torch\\") != std::string_view::npos || path.starts_with("<eval_with_key>");
}

}  // namespace

SourceLine line_of_model(std::string_view stack_trace) {
  SourceLine found;
  bool has_own_frame = false;
  while (!stack_trace.empty()) {
    const std::string_view frame = take_line(stack_trace);
    const size_t path_end = frame.rfind(kLine);
    if (!frame.starts_with(kFile) || path_end == std::string_view::npos || path_end < kFile.size()) continue;
    const std::string_view path = frame.substr(kFile.size(), path_end - kFile.size());
    if (has_own_frame && is_pytorchs(path)) continue;
    has_own_frame = !is_pytorchs(path);

    std::string_view rest = stack_trace;
    const std::string_view code = take_line(rest);
    found = {std::string(path.substr(path.find_last_of("/\\") + 1, kLongestText)), 0,
             std::string(code.starts_with(kFile) ? "" : code.substr(0, kLongestText))};
    std::from_chars(frame.data() + path_end + kLine.size(), frame.data() + frame.size(), found.number);
  }
  return found;
}

}  // namespace ferrule::core
