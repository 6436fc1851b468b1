// A partition as ExecuTorch's XNNPACK delegate takes it.
#pragma once

#include "ferrule/plugin.hpp"

namespace ferrule::xnnpack {

/// Every constant becomes named data: ExecuTorch frees a payload once it is loaded, and XNNPACK goes on reading some.
void write_delegate(plugin::Host host, const plugin::Partition& partition, const plugin::Payload& payload,
                    plugin::DelegateSink sink);

}  // namespace ferrule::xnnpack
