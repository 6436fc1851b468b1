#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <string_view>
#include <utility>

#include "ferrule/dtype.hpp"
#include "ferrule/error.hpp"

namespace ferrule::core {

template <class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(fmt::format(format, std::forward<Arguments>(arguments)...));
}

template <class... Arguments>
void check(bool condition, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  if (!condition) fail(format, std::forward<Arguments>(arguments)...);
}

/// Runs the body, and puts "context: " before the message of any Error from it.
template <class Body>
decltype(auto) in_context(std::string_view context, const Body& body) {
  try {
    return body();
  } catch (const Error& error) {
    fail("{}: {}", context, error.what());
  }
}

}  // namespace ferrule::core

template <>
struct fmt::formatter<ferrule::DType> : fmt::formatter<std::string_view> {
  auto format(ferrule::DType dtype, fmt::format_context& context) const {
    return fmt::formatter<std::string_view>::format(ferrule::name_of(dtype), context);
  }
};
