#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace ferrule::conformance {

/// A breach of the contract. Not an Error, so that the host's own handlers let it pass.
struct Fault : std::runtime_error {
  Fault(const char* kind, const std::string& message) : std::runtime_error(message), kind(kind) {}

  const char* kind;
};

template <class... Arguments>
void expect(bool condition, const char* kind, fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  if (!condition) throw Fault(kind, fmt::format(format, std::forward<Arguments>(arguments)...));
}

}  // namespace ferrule::conformance
