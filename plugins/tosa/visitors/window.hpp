#pragma once

#include "node_writer.hpp"

namespace ferrule::tosa {

/// TOSA's windows must cover the padded input exactly, where PyTorch leaves a remainder out. Appends the padding of
/// one axis for `count` windows of that reach, and returns the input less what no window reads.
inline Term fit_windows(Term input, int64_t dim, int64_t count, int64_t reach, int64_t stride, int64_t before,
                        Ints& padding) {
  const int64_t covered = (count - 1) * stride + reach - before;
  require(covered > 0, "its windows lie wholly in the padding");
  padding.insert(padding.end(), {before, std::max<int64_t>(covered - input.size(dim), 0)});
  return input.slice(dim, 0, std::min(covered, input.size(dim)));
}

}  // namespace ferrule::tosa
