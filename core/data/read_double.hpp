#pragma once

#include <algorithm>
#include <clocale>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#ifdef __APPLE__
#include <xlocale.h>
#endif

namespace ferrule::core {

/// Takes a number off the front of the text, whatever the locale. std::from_chars reads doubles only from macOS 26 on.
inline std::optional<double> read_double(std::string_view& text) {
  constexpr size_t kLongest = 400;
  static auto* const plain = newlocale(LC_ALL_MASK, "C", nullptr);
  const std::string front(text.substr(0, std::min(text.find_first_of(", )]"), kLongest)));
  char* end = nullptr;
  const double number = strtod_l(front.c_str(), &end, plain);
  if (end == front.c_str()) return {};
  text.remove_prefix(static_cast<size_t>(end - front.c_str()));
  return number;
}

}  // namespace ferrule::core
