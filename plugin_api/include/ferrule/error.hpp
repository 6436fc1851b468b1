#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace ferrule {

/// A failure whose message is meant for the user.
class __attribute__((visibility("default"))) Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// From a payload's run: an Error in the node that has this debug handle.
struct __attribute__((visibility("default"))) NodeError : Error {
  NodeError(const std::string& message, uint32_t debug_handle) : Error(message), debug_handle(debug_handle) {}

  uint32_t debug_handle;
};

}  // namespace ferrule
