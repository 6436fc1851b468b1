#pragma once

#include <span>
#include <vector>

#include "host/backend_set.hpp"

namespace ferrule::host {

/// The reference backend's outputs for a small graph, and how far another backend's may be from them.
class Oracle {
 public:
  enum class Fit : uint8_t {
    kClose,
    kExcused,  ///< by what the backend declares: it overflows float16, or loses a NaN
    kOff,
  };

  /// `depth` is the number of operators whose errors add up.
  Oracle(const core::Graph& graph, std::span<const core::Tensor> inputs, int depth, const PluginInfo& subject,
         BackendSet& reference);

  const std::vector<core::Tensor>& expected() const { return expected_; }
  /// Of one element of an output, which is in C order.
  Fit fit_of(size_t output, const core::Tensor& actual, int64_t index) const;

 private:
  std::vector<core::Tensor> expected_;
  std::vector<double> largest_;  ///< for each output, also of what was computed on the way to it
  DType precision_ = DType::kFloat32;
  int depth_;
  bool must_match_nan_;
  int64_t integer_steps_ = 0;
};

double largest_finite(const core::Tensor& tensor);

/// The index along each dim of the element at this place in C order.
core::Shape position_of(int64_t index, core::Shape shape);

}  // namespace ferrule::host
