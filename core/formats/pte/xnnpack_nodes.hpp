// Raises the payload of ExecuTorch's XNNPACK delegate to operators again, so that any backend can run them.
#pragma once

#include "core/formats/pte/method_values.hpp"

namespace ferrule::core::pte {

/// The arguments are those of the delegate's call. Throws the reason if a node cannot be read.
void raise_xnnpack(Buffer payload, const Indices& arguments, MethodValues& method);

}  // namespace ferrule::core::pte
