// What the command, the C API and the Python package show their users is made here, from the public reports alone.
#pragma once

#include <fmt/format.h>

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "ferrule/reports.hpp"

namespace ferrule::presentation {

using Json = nlohmann::ordered_json;
using Rows = std::vector<std::vector<std::string>>;

/// Lines that are safe for a terminal, whatever names from a model they hold.
class Text {
 public:
  Text& line(std::string_view line);
  /// With the columns aligned.
  Text& table(const Rows& rows, std::string_view indent = "");

  const std::string& str() const { return text_; }

 private:
  std::string text_;
};

/// Spells out the C0 and C1 control codes, and replaces what is no UTF-8.
std::string printable(std::string_view bytes, bool keeps_lines = false);
/// In ASCII. Bytes that are no UTF-8 are replaced.
std::string json_text(const Json& json, int indent = -1);

/// "1 node", "2 nodes"
std::string counted(size_t count, std::string_view noun);
/// "float32[1, 3]"
std::string type_text(const TensorInfo& tensor);

}  // namespace ferrule::presentation
