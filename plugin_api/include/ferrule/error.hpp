#pragma once

#include <stdexcept>

namespace ferrule {

/// A failure whose message is meant for the user.
class __attribute__((visibility("default"))) Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace ferrule
