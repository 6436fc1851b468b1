// Float32 attention that holds the scores of only a few queries and keys at a time.
#pragma once

#include <optional>
#include <vector>

#include "ferrule/plugin/host.hpp"
#include "kernels/tensor_view.hpp"

namespace ferrule::kernels::simd {

/// output = softmax(masks(scale * query * key')) * value, for each of some heads.
struct Attention {
  /// One matrix for each head. Strides count elements.
  struct Matrices {
    std::vector<int64_t> starts;
    int64_t row_stride = 0;
    int64_t column_stride = 0;
  };

  int64_t queries;
  int64_t keys;
  int64_t depth;
  int64_t value_depth;
  Matrices query;  ///< with a column stride of 1, as has the output
  Matrices key;
  Matrices value;
  Matrices output;

  // The masks are [queries, keys], with a row stride of 0 or 1.
  std::optional<Matrices> bias;
  std::optional<Matrices> flags;
  /// What takes the place of a score whose flag is set. With none, a score whose flag is clear gets -infinity added.
  std::optional<float> fill;

  float scale;
  bool is_causal;
  bool is_safe;  ///< whether a query that may see no key gives zeros, not NaN

  double cycles() const;
};

/// An attention, planned for this CPU and the host's threads.
struct AttentionKernel {
  struct Buffers {
    const float* query;
    const float* key;
    const float* value;
    const float* bias;
    const uint8_t* flags;
    float* scratch;
    float* output;
    /// If given, no flag is set from this key on. Keys behind the last that a panel of queries sees are then not read.
    std::optional<int64_t> filled{};
  };

  static constexpr int64_t kItemQueries = 64;

  AttentionKernel(plugin::Host services, Attention attention);

  size_t scratch_floats() const { return static_cast<size_t>(workers * floats_for_each); }
  void operator()(const Buffers& buffers) const;

  plugin::Host host;
  Attention shape;
  int64_t workers;
  int64_t floats_for_each;
  int64_t block_keys;
  std::vector<int64_t> key_rows;  ///< These four are the tables of strips, for one block of keys.
  std::vector<int64_t> key_steps;
  std::vector<int64_t> value_rows;
  std::vector<int64_t> value_steps;
};

}  // namespace ferrule::kernels::simd
