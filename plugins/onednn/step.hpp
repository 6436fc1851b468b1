// Runs a problem as a step, in one piece for each of the host's threads.
#pragma once

#include <functional>

#include "ferrule/plugin.hpp"
#include "primitive.hpp"

namespace ferrule::onednn {

struct Step {
  struct Buffers {
    const void* input;
    const void* bias;
    void* sums;
  };
  /// Works on the sums of one piece, on that piece's thread.
  using Stretch = std::function<void(const plugin::Call&, int64_t first, int64_t count)>;

  Problem problem;
  plugin::Value weight;
  size_t weight_index;
  Layout bias{};
  bool may_saturate = false;  ///< unless the kernel has dot-product instructions
  size_t scratch_size = 0;    ///< what the functions below use, at the start of the call's scratch memory

  std::function<Buffers(const plugin::Call&)> begin{};
  Stretch preload{};  ///< If there is one, oneDNN adds to what it leaves in the sums.
  Stretch finish{};
};

/// Gives the estimate and supplies the step. Declines if oneDNN has no fast kernel for it.
void supply(plugin::Visit& visit, Step step);

}  // namespace ferrule::onednn
