#pragma once

#include <cstdint>
#include <string>

namespace ferrule::host {

/// Why a backend does not get a node. Code goes by the cause, and the reason is for people.
struct Refusal {
  enum class Cause : uint8_t {
    kNotDeclared,      ///< It has no visitor for the operator in this dtype.
    kTooNew,           ///< The node needs a later operator set than the plugin was built for.
    kDeclined,         ///< by the visitor
    kUnexplained,      ///< likewise, but with no message
    kVisitorFault,     ///< The visitor failed, or broke a rule of the ABI.
    kUnsafe,           ///< The host holds the node back, because it could give a wrong number there.
    kTooFar,           ///< Reaching its device would cost more than the work there saves.
    kLoweringFailure,  ///< Its dry run took the node before, and then it could not lower it.
  };

  Cause cause;
  std::string reason;
};

}  // namespace ferrule::host
