#include "text.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace ferrule::presentation {

std::string printable(std::string_view bytes, bool keeps_lines) {
  // A stray byte that is no UTF-8 can be a control code too.
  const bool is_ascii = std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; });
  const std::string text = is_ascii ? std::string(bytes) : Json::parse(json_text(bytes)).get<std::string>();
  std::string safe;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    const auto next = static_cast<unsigned char>(at + 1 < text.size() ? text[at + 1] : '\0');
    if (byte == 0xC2 && next >= 0x80 && next < 0xA0) {
      safe += fmt::format("\\u{:04x}", next);
      ++at;
    } else if ((byte < 0x20 || byte == 0x7F) && !(keeps_lines && byte == '\n')) {
      safe += fmt::format("\\x{:02x}", byte);
    } else {
      safe += text[at];
    }
  }
  return safe;
}

Text& Text::line(std::string_view line) {
  text_ += printable(line) + '\n';
  return *this;
}

Text& Text::table(const Rows& rows, std::string_view indent) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column + 1 < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  for (const auto& row : rows) {
    std::string cells(indent);
    for (size_t column = 0; column < row.size(); ++column)
      cells += fmt::format("{:<{}}  ", row[column], widths[column]);
    line(cells.substr(0, cells.find_last_not_of(' ') + 1));
  }
  return *this;
}

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace);
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string type_text(const TensorInfo& tensor) {
  return fmt::format("{}[{}]", name_of(tensor.dtype), fmt::join(tensor.shape, ", "));
}

}  // namespace ferrule::presentation
