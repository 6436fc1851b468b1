// Compiles a TOSA file with Arm's Vela, for ExecuTorch's Ethos-U delegate.
#pragma once

#include <string>

#include "ferrule/plugin.hpp"
#include "spec.hpp"

namespace ferrule::tosa {

struct Vela {
  /// Throws the reason if the target is no NPU's, if Vela is missing, or if it fails.
  void write_delegate(const Spec& spec, const plugin::Partition& partition, const plugin::Payload& payload,
                      plugin::DelegateSink sink) const;

  std::string program;
  std::string options;  ///< as they would be typed in a shell
};

}  // namespace ferrule::tosa
