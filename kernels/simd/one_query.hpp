// Attention for one query in each head, which waits for memory. The keys are cut into blocks, which threads share out.
// Each block serves all the heads that share it while it is in the cache, and a last step joins their softmaxes.
#pragma once

#include <cstdint>
#include <vector>

#include "ferrule/dtype.hpp"
#include "ferrule/plugin/host.hpp"

namespace ferrule::kernels::simd {

/// All tensors are dense. A key whose flag is clear is not read, and a query that may see none gives zeros.
struct OneQuery {
  struct Buffers {
    const float* query;  ///< [groups, heads, depth]
    const void* key;     ///< [groups, capacity, depth]
    const void* value;   ///< [groups, capacity, value depth]
    const uint8_t* flags;
    int64_t filled;  ///< No flag is set from this key on.
    float* scratch;
    float* output;  ///< [groups, heads, value depth]
  };

  static constexpr int64_t kBlockKeys = 64;

  size_t scratch_floats() const;
  void operator()(plugin::Host host, const Buffers& buffers) const;

  DType dtype;  ///< of the keys and values
  int64_t groups;
  int64_t heads;  ///< in each group
  int64_t capacity;
  int64_t depth;
  int64_t value_depth;
  float scale;
  std::vector<int64_t> flag_starts;  ///< for each head of each group
};

}  // namespace ferrule::kernels::simd
